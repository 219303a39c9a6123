import { Webhook } from "standardwebhooks";
import { record, status, stumbles } from "../../../work";

export async function POST(request) {
  let event;
  try {
    event = new Webhook(process.env.SIGNING_KEY).verify(await request.text(), Object.fromEntries(request.headers));
  } catch {
    return status(401);
  }
  if (stumbles(request.headers.get("webhook-id"))) return status(500);
  record("signed", event.from, event.to);
  return status(202);
}
