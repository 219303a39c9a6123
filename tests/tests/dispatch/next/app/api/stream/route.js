import { record, status, stumbles } from "../../../work";

export function GET(request) {
  if (request.headers.get("authorization") !== `Bearer ${process.env.CRON_SECRET}`) return status(401);
  if (stumbles(request.headers.get("idempotency-key"))) return status(500);
  const query = request.nextUrl.searchParams;
  let rows = 0;
  // The work is finished only if the client reads to the end.
  const pull = async (stream) => {
    await new Promise((resolve) => setTimeout(resolve, 1));
    if (rows++ < 20) return stream.enqueue(Buffer.alloc(8192, "."));
    record("stream", query.get("from"), query.get("to"));
    stream.enqueue(Buffer.from("all done"));
    stream.close();
  };
  return new Response(new ReadableStream({ pull }));
}
