// How far what is on the screen can be believed, and the totals.

import { count, el, moment, number, redraw } from "./dom.js";

const part = (id) => document.getElementById(id);

/** `status` is the last that arrived, if any did. */
export function showStatus(status, { lost, paused }) {
  const [label, tone] = role(status, lost, paused);
  Object.assign(part("role"), { textContent: label, className: `tag ${tone}` });
  document.body.classList.toggle("outdated", lost);
  const decided = status?.decided_at;
  redraw(part("decided"), decided ?? 0, () => decided && ["decided ", moment(decided)]);
  const notices = [...warnings(status, lost)];
  redraw(part("notices"), notices, () =>
    notices.map(([kind, lead, text]) => el(`p.notice.${kind}`, el("strong", lead), ` ${text}`)),
  );
  part("version").textContent = status ? `Nodetide ${status.version}. This page only reads.` : "";
}

function role(status, lost, paused) {
  if (paused) return ["Paused", "warn"];
  if (lost) return ["Disconnected", "bad"];
  if (!status) return ["Connecting", ""];
  if (status.role === "syncing") return ["Starting", "warn"];
  if (status.dry_run) return ["Dry run", "held"];
  return status.role === "standby" ? ["Standby", ""] : ["Live", "good"];
}

function* warnings(status, lost) {
  if (lost) yield ["bad", "The connection is lost.", "Anything shown is out of date. Trying again."];
  if (!status) return;
  if (status.dry_run) yield ["held", "Dry run.", "This is what Nodetide would do. It changes nothing."];
  if (status.role === "syncing") {
    yield ["warn", "Still reading the cluster.", "Nothing is decided yet. If this lasts, the log says why."];
  } else if (status.role === "standby") {
    yield ["off", "This replica is on standby.", "Open the page of the pod that holds the Lease."];
  } else if (status.failure) {
    yield ["bad", "Decisions are failing.", `Anything shown is from the last that succeeded. ${status.failure}`];
  } else if (!status.decided_at) {
    yield ["off", "Making the first decision.", ""];
  }
  if (status.fault) yield ["bad", "Scaling has stopped.", status.fault];
  if (status.stale.length) {
    yield ["warn", "Caches are stale.", `No node is removed, and these may be behind: ${status.stale.join(", ")}.`];
  }
}

export function showTotals(totals, dryRun) {
  const { nodes, ready, groups, coming, planned, waiting, unhelped, unneeded = 0, leaving = 0, blocked } = totals;
  const tiles = [
    ["Nodes", nodes, `${number(ready)} ready, in ${count(groups, "group")}`],
    ["Waiting pods", waiting, `${number(unhelped)} that no group can help`],
    dryRun
      ? ["Would add", planned, `${number(coming)} already on the way`]
      : ["On the way", coming + planned, "nodes asked for, not yet ready"],
    ["Could go", unneeded + leaving, `${number(leaving)} ${dryRun ? "due or " : ""}leaving, ${number(blocked)} more blocked`],
  ].map(([label, value, more]) => [label, number(value), more]);
  tiles.push(totals.cost);
  redraw(part("totals"), tiles, () =>
    tiles.map(([label, value, more]) => el("div", el("dt", label), el("dd.figure", value), el("dd.note", more))),
  );
}
