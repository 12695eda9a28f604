      *> The same transfer in COBOL: the TX calls, with SQL sent through
      *> libpq and the MySQL client.
       IDENTIFICATION DIVISION.
       PROGRAM-ID. transfer-cobol.

       DATA DIVISION.
       WORKING-STORAGE SECTION.
       01 TX-RETURN-STATUS.
           COPY TXSTATUS.
       01 TX-INFO-AREA.
           COPY TXINFDEF.
       01 ARGUMENT-TEXT   PIC X(9) VALUE "100".
       01 AMOUNT          PIC Z(8)9.
       01 SQL-TEXT        PIC X(128).
       01 TROTH-SESSION   USAGE POINTER.
       01 DB-HANDLE       USAGE POINTER.
       01 PG-RESULT       USAGE POINTER.
       01 PG-ROWS         PIC S9(9) COMP-5.
           88 DEBITED     VALUE 1.
       01 MYSQL-STATUS    PIC S9(9) COMP-5.
       01 MYSQL-ROWS      PIC S9(9) COMP-5 VALUE 0.
           88 CREDITED    VALUE 1.

       PROCEDURE DIVISION.
           ACCEPT ARGUMENT-TEXT FROM ARGUMENT-VALUE
           MOVE FUNCTION NUMVAL(ARGUMENT-TEXT) TO AMOUNT

      *>   Reads the file that $TROTH_CONFIG names.
           CALL "TXOPEN" USING TX-RETURN-STATUS
           PERFORM STOP-UNLESS-OK
           MOVE 30 TO TRANSACTION-TIMEOUT
           CALL "TXSETTIMEOUT" USING TX-INFO-AREA TX-RETURN-STATUS
           PERFORM STOP-UNLESS-OK
           CALL "TXBEGIN" USING TX-RETURN-STATUS
           PERFORM STOP-UNLESS-OK

           CALL "troth_tx_session" RETURNING TROTH-SESSION
           PERFORM DEBIT-ORDERS
           PERFORM CREDIT-BILLING
           IF DEBITED AND CREDITED
               CALL "TXCOMMIT" USING TX-RETURN-STATUS
           ELSE
               CALL "TXROLLBACK" USING TX-RETURN-STATUS
               PERFORM STOP-UNLESS-OK
               SET TX-ROLLBACK TO TRUE
           END-IF
           PERFORM STOP-UNLESS-OK

           DISPLAY "moved " FUNCTION TRIM(AMOUNT)
           CALL "TXCLOSE" USING TX-RETURN-STATUS
           STOP RUN.

       DEBIT-ORDERS.
           STRING "UPDATE accounts SET balance = balance - " AMOUNT
               " WHERE id = 1 RETURNING id" X"00"
               DELIMITED BY SIZE INTO SQL-TEXT
           CALL "troth_pq" USING BY VALUE TROTH-SESSION
               BY CONTENT Z"orders" RETURNING DB-HANDLE
           CALL "PQexec" USING BY VALUE DB-HANDLE
               BY REFERENCE SQL-TEXT RETURNING PG-RESULT
           CALL "PQntuples" USING BY VALUE PG-RESULT RETURNING PG-ROWS
           CALL "PQclear" USING BY VALUE PG-RESULT RETURNING OMITTED.

       CREDIT-BILLING.
           STRING "UPDATE accounts SET balance = balance + " AMOUNT
               " WHERE id = 1" X"00" DELIMITED BY SIZE INTO SQL-TEXT
           CALL "troth_mysql" USING BY VALUE TROTH-SESSION
               BY CONTENT Z"billing" RETURNING DB-HANDLE
           CALL "mysql_query" USING BY VALUE DB-HANDLE
               BY REFERENCE SQL-TEXT RETURNING MYSQL-STATUS
           IF MYSQL-STATUS = 0
               CALL "mysql_affected_rows" USING BY VALUE DB-HANDLE
                   RETURNING MYSQL-ROWS
           END-IF.

       STOP-UNLESS-OK.
           IF NOT TX-OK
               DISPLAY "transfer_cobol: status " TX-STATUS UPON SYSERR
               CALL "TXCLOSE" USING TX-RETURN-STATUS
               STOP RUN RETURNING 1
           END-IF.
