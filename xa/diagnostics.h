/* diagnostics.h - how a connection that is made for `troth doctor` tells what it finds on its server. */
#ifndef TROTH_XA_DIAGNOSTICS_H
#define TROTH_XA_DIAGNOSTICS_H

enum diagnostic_grade {
    DIAGNOSTIC_FINE,
    DIAGNOSTIC_NOTE,
    DIAGNOSTIC_RISK,  /* Transactions run, but a crash or a rollback could break one. */
    DIAGNOSTIC_UNFIT, /* An ordinary connection would be refused. */
};

struct rm_diagnostics {
    void (*tell)(struct rm_diagnostics *diagnostics, enum diagnostic_grade grade, const char *check,
                 const char *message, const char *fix);
};

#endif
