# Prometheus alert rules for `troth watch --listen`. Name this file under rule_files.
groups:
  - name: troth
    rules:
      - alert: TrothHeuristicOutcome
        expr: troth_heuristic_transactions > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} transactions may have been applied only in part"
          description: "Run `troth status`, repair the data, then `troth forget ID`."

      - alert: TrothUnprovable
        expr: troth_unprovable_transactions > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} transactions hold locks, and the decision store cannot speak for them"
          description: "Run `troth status`, which says what to do for each."

      - alert: TrothInDoubt
        expr: troth_in_doubt_transactions > 0 and troth_in_doubt_oldest_age_seconds > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} transactions are in doubt, and recovery has not settled them"
          description: "Run `troth status`. Usually a database is down."

      - alert: TrothRunsParked
        expr: troth_parked_runs > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} runs of sagas or TCC are parked"
          description: "Run `troth saga list --parked`, then `troth saga show NAME KEY`."

      - alert: TrothMessagesParked
        expr: troth_parked_messages > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} messages are waiting for a person"
          description: "Run `troth outbox list --parked`, then `troth outbox retry ID`."

      - alert: TrothDeadLetters
        expr: troth_inbox_dead_letters > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} dead letters of queue {{ $labels.queue }} are waiting for a person"
          description: "Run `troth inbox list --dead`, then `troth inbox replay ID`."

      - alert: TrothInboxRetrying
        expr: troth_inbox_retrying > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Messages of queue {{ $labels.queue }} keep failing"
          description: "Check that its inbox runs. `troth inbox list --waiting` shows the errors."

      - alert: TrothOutboxStalled
        expr: troth_outbox_oldest_age_seconds > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A message has waited {{ $value }} s in the outbox of {{ $labels.resource }}"
          description: "Check that `troth relay` runs, and read its log. `troth outbox list` shows what is waiting."

      - alert: TrothOwnerStuck
        expr: troth_in_progress_oldest_age_seconds > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A living process has not finished a prepared transaction"
          description: "`troth status` names its host and pid. Once that process ends, recovery settles it."

      - alert: TrothStoreDown
        expr: troth_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The decision store cannot be read"
          description: "Run `troth doctor`."

      - alert: TrothResourceDown
        expr: troth_resource_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Resource {{ $labels.resource }} cannot be scanned"
          description: "Run `troth doctor`."

      - alert: TrothReportStale
        expr: troth_report_age_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "The figures from troth watch are out of date"
          description: "Look in its log for a server or a hook that times out."

      - alert: TrothWatchAbsent
        expr: absent(troth_store_up)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No troth watch is being scraped"
          description: "Check that it runs with --listen, and that Prometheus can reach it."
