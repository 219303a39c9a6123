# Runs the image of the Dockerfile beside this file. A pod forgets its disk, so state is in Redis.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: timewindow-bundle
spec:
  schedule: "*/15 * * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next tick is the retry; a retry here would turn a red tick green.
      backoffLimit: 0
      # Above the config's platform_cap, because this also counts scheduling and the image pull.
      activeDeadlineSeconds: 720
      template:
        spec:
          restartPolicy: Never
          # Above kill_grace + store_timeout, so that a stopped tick records what finished.
          terminationGracePeriodSeconds: 30
          containers:
            - name: bundle
              image: timewindow-bundle:0.1.0
              args: ["bundle", "run"]
              env:
                - name: TIMEWINDOW_STATE
                  valueFrom:
                    secretKeyRef:
                      name: timewindow
                      key: redis-url
