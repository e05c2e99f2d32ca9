// Says in plain words why a job or a queue stands still.
//
// A reason is { tone, label, sentence, detail, advice }. The label fits in a badge, and the detail
// is the database's or a worker's own words. Only the tones "warn" and "bad" call for action.

import { bytes, count, counted, shellWord } from "../core/format.js";
import { hasJustMoved, queueSeries } from "../core/history.js";
import { code, link } from "./layout.js";

// Space always waits for a moment before it is given back, so less than this is not worth a word.
const HELD_BYTES_OF_NOTE = 4 << 20;
const HARMLESS_HOLDERS = [undefined, "maintenance that is due", "keep_history"];

const MEMORY_PERCENT_OF_NOTE = 80;

export function workCommand(queue) {
  return code(`lease-claim work ${queue === undefined ? "QUEUE" : shellWord(queue)} …`);
}

// By the words that "waiting_for" starts with. Each is given the job or queue.
const KINDS = new Map(Object.entries({
  "no worker": ({ queue }) => ({
    tone: "bad",
    sentence: "Nothing moves, because no worker is running.",
    advice: ["Start one with ", workCommand(queue), "."],
  }),
  outage: () => ({
    tone: "bad",
    sentence: "Everything that the workers try is failing.",
    advice: "They keep trying, and charge no item an attempt. Mend what the error names.",
  }),
  unavailable: () => ({
    tone: "bad",
    sentence: "This server cannot serve the queue.",
    advice: "It is a standby, or the queue cannot load. The server's log says more.",
  }),
  throttled: () => ({
    tone: "warn",
    sentence: "The workers are throttled: their endpoint tells them to slow down.",
    advice: "They go as fast as it allows. To go faster, raise its limit or add another endpoint.",
  }),
  paused: () => ({
    tone: "warn",
    sentence: "This job is paused, so none of its items are handed out.",
    advice: "Mend the cause, if there is one, and resume it.",
  }),
  "paused queue": () => ({
    tone: "warn",
    label: "queue paused",
    sentence: "The queue is paused, so no items are handed out.",
    advice: "It still takes new items, which wait until it is resumed.",
  }),
  starting: () => ({
    tone: "calm",
    sentence: "The workers are still loading their function or model.",
  }),
  "other jobs": () => ({
    tone: "calm",
    label: "queued",
    sentence: "The workers are busy with jobs that came first, or have a higher priority.",
  }),
  retries: () => ({
    tone: "calm",
    label: "retrying",
    sentence: "All that is left has failed before, and waits to be tried again.",
  }),
  "delayed items": () => ({
    tone: "calm",
    label: "scheduled",
    sentence: "All that is left is due later.",
  }),
  "more rows": () => ({
    tone: "calm",
    label: "caught up",
    sentence: "This job has done all that it was given, and is open for more rows.",
  }),
  "rate limit": () => ({
    tone: "calm",
    label: "rate limited",
    setsPace: true,
    sentence: "Items go no faster than the queue's own rate limit.",
  }),
  "in-flight limit": () => ({
    tone: "calm",
    label: "at its limit",
    setsPace: true,
    sentence: "The queue has as much under lease as it allows, so the rest waits for those leases.",
  }),
  "group limit": () => ({
    tone: "calm",
    label: "at its limit",
    setsPace: true,
    sentence: "Each group has as many items in flight as the queue's policy allows.",
  }),
  "blocked group": ({ queue }) => ({
    tone: "calm",
    label: "groups wait",
    sentence: "All that is ready is in ordered groups, behind items that must go first.",
    advice: link("groups", { queue }, "See which"),
  }),
  "lost table": () => ({
    tone: "warn",
    sentence: "This job no longer sees the edits of the table that it follows.",
  }),
  backfill: () => ({ tone: "calm", sentence: "The table's rows are still being added." }),
}));

// The fault is what keeps an earlier stage from finishing, if anything does.
function upstreamReason(job, fault) {
  return {
    tone: fault ? "warn" : "calm",
    label: fault ? "stuck upstream" : "waiting",
    detail: fault || undefined,
    sentence: [
      "This job has done all that it was given, and waits for ",
      link("job", { job }, `job ${job}`), ".",
    ],
  };
}

function readWaitingFor(subject) {
  if (subject.waiting_for === undefined) return undefined;

  const [, kind, detail] = /^([^:]*)(?:: )?(.*)$/s.exec(subject.waiting_for);
  const upstream = /^upstream job (\d+)/.exec(kind);

  if (upstream) return upstreamReason(upstream[1], detail);
  if (KINDS.has(kind)) {
    return { label: kind, detail: detail || undefined, ...KINDS.get(kind)(subject) };
  }
  return { tone: "calm", label: "waiting", sentence: `Waiting for ${subject.waiting_for}.` };
}

// Work that keeps up is often idle for a moment. To say so each time would make the page flicker.
function waitingReason(subject, isMoving) {
  const reason = readWaitingFor(subject);

  return isMoving && reason?.tone === "calm" && !reason.setsPace ? undefined : reason;
}

export function needsAttention({ tone }) {
  return tone === "warn" || tone === "bad";
}

export function isUnfinished(job) {
  return job.state === "running" || job.state === "paused";
}

export function jobReason(job) {
  if (job.state === "done_with_errors") {
    return {
      tone: "warn",
      label: "done, with errors",
      sentence: `This job has finished, but ${counted(job.dead, "item")} ran out of attempts.`,
      advice: link("dead", { queue: job.queue, job: job.job }, "See why"),
    };
  }
  const reason = waitingReason(job, hasJustMoved(job));

  // The whole error has a traceback, which waiting_for leaves out.
  return job.state === "paused" && job.error ? { ...reason, detail: job.error } : reason;
}

export function jobStatus(job) {
  const { state = "unknown", open, caught_up: isCaughtUp } = job;
  const isResting = open && isCaughtUp && !hasJustMoved(job);
  const running = { tone: "good", label: isResting ? "caught up" : state };

  return jobReason(job) ?? (state === "running" ? running : { tone: "quiet", label: state });
}

export function spaceReason({ held_bytes: held, held_by: holder }) {
  const [, pid] = /^the \w+ of process (\d+)$/.exec(holder) ?? [];

  return held >= HELD_BYTES_OF_NOTE && !HARMLESS_HOLDERS.includes(holder) && {
    tone: "warn",
    label: "space held",
    sentence: `${bytes(held)} of disk space is held by ${holder}.`,
    advice: [
      "Work goes on at full speed, but the queue grows on disk until that lets go.",
      pid && [" See what it is with ", code(`SELECT * FROM pg_stat_activity WHERE pid = ${pid}`)],
    ],
  };
}

function groupReason({ queue, blocked_groups: groups }) {
  return groups > 0 && {
    tone: "warn",
    label: "group blocked",
    sentence: groups === 1
      ? "A group is blocked: its items wait behind one that died."
      : `${count(groups)} groups are blocked: their items wait behind ones that died.`,
    advice: [
      link("groups", { queue }, "See which"),
      ", and redrive or purge the dead letter to let them go on.",
    ],
  };
}

function parkedReason({ queue, parked }) {
  return parked > 0 && {
    tone: "warn",
    label: "job paused",
    isOfJobs: true,
    sentence: `Paused jobs hold back ${counted(parked, "item")}.`,
    advice: link("jobs", { queue }, "See the jobs"),
  };
}

function maintenanceReason({ maintenance_error: error }) {
  return error !== undefined && {
    tone: "bad",
    label: "not maintained",
    sentence: "The queue's maintenance is failing, so space may not be given back.",
    detail: error,
  };
}

export function queueRate({ queue }) {
  return queueSeries(queue).at(-1)?.rate;
}

// Those that need attention come first.
export function queueReasons(queue) {
  const subject = queue.paused ? { ...queue, waiting_for: "paused queue" } : queue;
  const waiting = waitingReason(subject, queueRate(queue) > 0);
  const blocked = groupReason(queue);
  const isRepeated = blocked && queue.waiting_for === "blocked group";
  const others = [blocked, parkedReason(queue), maintenanceReason(queue), spaceReason(queue)];

  return [!isRepeated && waiting, ...others]
    .filter(Boolean)
    .sort((a, b) => needsAttention(b) - needsAttention(a));
}

export function queueStatus(queue) {
  const isWorking = queue.leased + queue.ready > 0 || queueRate(queue) > 0;

  return queueReasons(queue)[0]
    ?? (isWorking ? { tone: "good", label: "working" } : { tone: "quiet", label: "idle" });
}

export function serverReasons({ memory_percent_full: full }) {
  if (!(full >= MEMORY_PERCENT_OF_NOTE)) return [];
  return [{
    tone: full >= 100 ? "bad" : "warn",
    sentence: `The memory of all queues is ${count(full)}% full. At 100%, new items are refused.`,
  }];
}
