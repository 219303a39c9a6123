import { appendFileSync } from "node:fs";

const seen = new Set();

// The first attempt at about one slot in eight fails before it does anything.
export function stumbles(key) {
  return /^[01]/.test(key) && !seen.has(key) && Boolean(seen.add(key));
}

// It does not deduplicate, so a doubled call shows.
export function record(job, from, to) {
  appendFileSync(process.env.WORK_FILE, `${job} ${from} ${to}\n`);
}

export const status = (status) => new Response(null, { status });
