import { record, status, stumbles } from "../../../work";

export function GET({ headers }) {
  if (headers.get("authorization") !== process.env.RAW_TOKEN) return status(401);
  if (stumbles(headers.get("idempotency-key"))) return status(500);
  record("raw", headers.get("x-from"), headers.get("x-cron-slot"));
  return status(204);
}
