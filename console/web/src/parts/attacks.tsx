import { useQuery } from "../api";
import { duration, iso, moment } from "../format";
import type { AttackviewAlert, AttackviewRow } from "../types";
import { href } from "../view";
import { Card } from "./Card";
import { Link } from "./Link";
import { StateBadge } from "./mitigation";
import { Polling } from "./Polling";
import { type Field, Table } from "./Table";
import { Rate } from "./values";

const kinds: Record<string, string> = {
  syn_flood: "SYN flood",
  tcp_flags_flood: "TCP flags flood",
  udp_amplification: "UDP amplification",
  fragment_flood: "Fragment flood",
  icmp_flood: "ICMP flood",
  gre_flood: "GRE flood",
  udp_flood: "UDP flood",
  tcp_flood: "TCP flood",
  ip_flood: "IP flood",
};

export function kindText({ kind, vector }: { kind: string; vector?: string }): string {
  return `${kinds[kind] ?? kind}${vector ? ` (${vector})` : ""}`;
}

export function lasted({ start, end }: { start: string; end?: string }): string {
  return duration(Math.max(0, (end ? Date.parse(end) : Date.now()) - Date.parse(start)) / 1000);
}

/** The range of an event for Explore, with some time on each side. */
export function around({ start, end }: { start: string; end?: string }, margin: number) {
  return { from: iso(Date.parse(start) - margin * 1000), to: end && iso(Date.parse(end) + margin * 1000) };
}

const attackFields: Field<AttackviewRow>[] = [
  {
    title: "Target",
    cell: (a) => (
      <>
        <Link to={href("attacks", { id: a.id })}>{a.target}</Link>
        {a.customer && <span class="muted"> {a.customer}</span>}
      </>
    ),
  },
  { title: "Kind", cell: (a) => kindText(a) + (a.direction === "outbound" ? ", outbound" : "") },
  { title: "Start", zoned: true, cell: (a) => moment(a.start) },
  { title: "Duration", kind: "number", cell: lasted },
  { title: "Peak", kind: "number", cell: (a) => <Rate value={a.peak_bps} /> },
  { title: "Peak packets", kind: "number", cell: (a) => <Rate value={a.peak_pps} unit="packets" /> },
  {
    title: "State",
    cell: (a) => (
      <>
        {a.state === "active" ? <span class="badge bad">under way</span> : "ended"}
        {a.late && <span class="muted">, found late</span>}
      </>
    ),
  },
  { title: "Rule", cell: (a) => (a.mitigation ? <StateBadge state={a.mitigation} /> : "–") },
];

export function AttackTable({ attacks }: { attacks: AttackviewRow[] }) {
  return <Table fields={attackFields} rows={attacks} clickable />;
}

const alertFields: Field<AttackviewAlert>[] = [
  {
    title: "Alert",
    cell: (a) => (
      <Link to={href("explore", { filter: a.filter, unit: a.unit, count: a.count, ...around(a, 3600) })}>{a.name}</Link>
    ),
  },
  { title: "Group", cell: (a) => a.label || "–" },
  { title: "Start", zoned: true, cell: (a) => moment(a.start) },
  { title: "Duration", kind: "number", cell: lasted },
  { title: "Rate", kind: "number", hint: "When it got its state", cell: (a) => <Rate value={a.value} unit={a.unit} /> },
  {
    title: "Level",
    cell: (a) => (
      <>
        {a.side} <Rate value={a.level} unit={a.unit} />
      </>
    ),
  },
  { title: "State", cell: (a) => (a.state === "firing" ? <span class="badge bad">firing</span> : "resolved") },
];

export function AlertTable({ alerts }: { alerts: AttackviewAlert[] }) {
  return <Table fields={alertFields} rows={alerts} clickable />;
}

function Current() {
  const attacks = useQuery("attacks", { state: "active", limit: "5" }).data;
  const firing = useQuery("alerts", { limit: "5" }).data?.alerts.filter((a) => a.state === "firing") ?? [];
  if (!attacks?.total && firing.length === 0) return null;
  return (
    <Card
      id="under-way"
      title="Under way"
      aside={<Link to={href("attacks")}>{attacks && attacks.total > 5 ? `See all ${attacks.total}` : "See all"}</Link>}
    >
      {!!attacks?.total && <AttackTable attacks={attacks.attacks} />}
      {firing.length > 0 && <AlertTable alerts={firing} />}
    </Card>
  );
}

/** The attacks and alerts of this moment. With none, it takes no room. */
export function UnderWay() {
  return (
    <Polling>
      <Current />
    </Polling>
  );
}
