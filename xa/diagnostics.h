/* diagnostics.h - how a connection that is made for `troth doctor` tells what it finds on its server. */
#ifndef TROTH_XA_DIAGNOSTICS_H
#define TROTH_XA_DIAGNOSTICS_H

enum exam_grade {
    EXAM_FINE,
    EXAM_NOTE,
    EXAM_RISK,  /* Transactions run, but a crash or a rollback could break one. */
    EXAM_UNFIT, /* An ordinary connection would be refused. */
};

struct rm_exam {
    void (*tell)(struct rm_exam *exam, enum exam_grade grade, const char *check, const char *message,
                 const char *fix);
};

#endif
