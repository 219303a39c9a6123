import { record, status, stumbles } from "../../../../work";

export async function POST(request) {
  const form = await request.formData();
  if (form.get("token") !== process.env.RAW_TOKEN) return status(401);
  if (stumbles(request.headers.get("idempotency-key"))) return status(500);
  record("body", form.get("from"), form.get("to"));
  return Response.json({ ok: true });
}
