// Save it as .railway/railway.ts, then: npm install railway && railway config apply && railway up
// It describes a whole project. For one that exists, start from `railway config pull`.
import { defineRailway, project, redis, service } from "railway/iac";

export default defineRailway(() => {
  // A cron service forgets its disk.
  const state = redis("state");
  const tick = service("bundle", {
    build: {
      builder: "DOCKERFILE",
      dockerfilePath: "examples/deploy/Dockerfile",
    },
    deploy: {
      startCommand: "bundle run",
      cronSchedule: "*/15 * * * *",
      // The next tick is the retry; a retry here would turn a red tick green.
      restartPolicyType: "NEVER",
      // Above kill_grace + store_timeout, so that a stopped tick records what finished.
      drainingSeconds: 30,
    },
    env: { TIMEWINDOW_STATE: state.env.REDIS_URL },
  });
  return project("timewindow", { resources: [state, tick] });
});
