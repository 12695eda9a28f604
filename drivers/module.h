/* module.h - the switches and entry points that every driver library exports. */
#ifndef TROTH_DRIVERS_MODULE_H
#define TROTH_DRIVERS_MODULE_H

#include "xa/export.h"

/* Each monitor finds a switch by a name of its own. */
#pragma GCC visibility push(default)
struct xa_switch_t *ndrx_get_xa_switch(void);
struct xa_switch_t *lixa_get_xa_switch(void);
struct xa_switch_t *MQStart(void);
#pragma GCC visibility pop

#define DEFINE_SWITCH(symbol, rm_name, switch_flags, driver, joins, style)     \
    static int symbol##_open(char *open_string, int rmid, long flags)          \
    {                                                                          \
        return export_open(&(driver), joins, style, open_string, rmid, flags); \
    }                                                                          \
    struct xa_switch_t symbol = {rm_name,                                      \
                                 TMNOMIGRATE | (switch_flags),                 \
                                 0,                                            \
                                 symbol##_open,                                \
                                 export_close,                                 \
                                 export_start,                                 \
                                 export_end,                                   \
                                 export_rollback,                              \
                                 export_prepare,                               \
                                 export_commit,                                \
                                 export_recover,                               \
                                 export_forget,                                \
                                 export_complete};

#define DEFINE_ENTRY_POINT(name, symbol) \
    struct xa_switch_t *name(void)       \
    {                                    \
        return &(symbol);                \
    }

/* For the driver `troth_NAME_driver`. */
#define DEFINE_SWITCHES(name)                                                                           \
    DEFINE_SWITCH(troth_##name##_switch, "troth-" #name, 0, troth_##name##_driver, NULL, EXPORT_PLAIN)  \
    DEFINE_SWITCH(troth_##name##_tms_switch, "troth-" #name, 0, troth_##name##_driver, NULL,            \
                  EXPORT_DETACHED)                                                                      \
    DEFINE_SWITCH(troth_##name##_tms_dynamic_switch, "troth-" #name, TMREGISTER, troth_##name##_driver, \
                  NULL, EXPORT_DYNAMIC)                                                                 \
    DEFINE_ENTRY_POINT(lixa_get_xa_switch, troth_##name##_switch)                                       \
    DEFINE_ENTRY_POINT(MQStart, troth_##name##_tms_switch)                                              \
    const char *troth_##name##_xa_error(void)                                                           \
    {                                                                                                   \
        return export_error();                                                                          \
    }

/* The same, for a driver that also has a join_driver. */
#define DEFINE_JOINABLE_SWITCHES(name, joins)                                                     \
    DEFINE_SWITCHES(name)                                                                         \
    DEFINE_SWITCH(troth_##name##_join_switch, "troth-" #name, 0, troth_##name##_driver, &(joins), \
                  EXPORT_PLAIN)                                                                   \
    DEFINE_ENTRY_POINT(ndrx_get_xa_switch,                                                        \
                       *(export_endurox_joins() ? &troth_##name##_join_switch : &troth_##name##_tms_switch))

#endif
