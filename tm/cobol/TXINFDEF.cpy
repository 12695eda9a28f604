      *> TXINFDEF - what TXINFORM fills in and the TXSET calls read.
      *> Copy it under a level 01. It is 160 bytes long.
           05 XID-REC.
      *>       A FORMAT-ID of -1 means that there is no XID.
               10 FORMAT-ID           PIC S9(9) COMP-5.
               10 GTRID-LENGTH        PIC S9(9) COMP-5.
               10 BRANCH-LENGTH       PIC S9(9) COMP-5.
               10 XID-DATA            PIC X(128).
           05 TRANSACTION-MODE        PIC S9(9) COMP-5.
               88 TX-NOT-IN-TRAN             VALUE 0.
               88 TX-IN-TRAN                 VALUE 1.
           05 COMMIT-RETURN           PIC S9(9) COMP-5.
               88 TX-COMMIT-COMPLETED        VALUE 0.
               88 TX-COMMIT-DECISION-LOGGED  VALUE 1.
           05 TRANSACTION-CONTROL     PIC S9(9) COMP-5.
               88 TX-UNCHAINED               VALUE 0.
               88 TX-CHAINED                 VALUE 1.
      *>   In seconds.
           05 TRANSACTION-TIMEOUT     PIC S9(9) COMP-5.
               88 NO-TIMEOUT                 VALUE 0.
           05 TRANSACTION-STATE       PIC S9(9) COMP-5.
               88 TX-ACTIVE                  VALUE 0.
               88 TX-TIMEOUT-ROLLBACK-ONLY   VALUE 1.
               88 TX-ROLLBACK-ONLY           VALUE 2.
