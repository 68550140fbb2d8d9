import type { ComponentChildren } from "preact";
import { useQuery } from "../api";
import { count, countOf, percent, period } from "../format";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Choice, type Options, Text } from "../parts/fields";
import { Link } from "../parts/Link";
import { Problems } from "../parts/Problems";
import { Range } from "../parts/Range";
import { Source } from "../parts/Source";
import { type Field, Table } from "../parts/Table";
import { Bar, Rate } from "../parts/values";
import type { Interface, Interfaces, Load } from "../types";
import { exporterFilter, href, type Params } from "../view";

const rowsShown = 300;

const orders: Options = [
  ["load", "Fullest first"],
  ["traffic", "Busiest first"],
  ["differing", "Mismatches first"],
  ["exporter", "By exporter"],
];

const sources = { snmp: "SNMP", gnmi: "gNMI", sflow: "sFlow", flows: "flows" };

/** Each verdict's words, and whether it is a fault. */
const verdicts: Record<Load["verdict"], [string, "good" | "bad" | "muted"]> = {
  unknown: ["not compared", "muted"],
  agrees: ["agree", "good"],
  too_little: ["too little traffic", "muted"],
  counted_elsewhere: ["counted elsewhere", "muted"],
  rejected: ["flows rejected", "muted"],
  wrong_rate: ["wrong rate", "bad"],
  missing_rate: ["no rate", "bad"],
  direction_not_sampled: ["direction not sampled", "bad"],
  port_not_sampled: ["not sampled", "bad"],
  double_sampling: ["sampled twice", "bad"],
  export_loss: ["export loss", "bad"],
  not_ip: ["not IP", "bad"],
  no_flows: ["no flows", "bad"],
};

const sides = ["in", "out"] as const;
const differs = (load: Load) => verdicts[load.verdict][1] === "bad";

function graph(port: Interface, side: (typeof sides)[number], params: Params): string {
  const filter = `${exporterFilter(port.exporter, port.site)} and ${side}_if = ${port.index}`;
  const by = side === "in" ? "src_as" : "dst_as";
  return href("explore", { from: params.from, to: params.to, filter, by, unit: "frame_bits", both: "true" });
}

function Comparison({ load }: { load: Load }) {
  const [words, kind] = verdicts[load.verdict];
  const margin = load.tolerance === null ? "" : `Up to ${percent(load.tolerance, 1)} apart counts as agreeing.`;
  return (
    <span title={`${load.reason} ${margin}`.trim()}>
      <span class={`badge ${kind}`}>
        {words}
        {load.fitting_rate ? `, ${count(load.fitting_rate)} fits` : ""}
      </span>{" "}
      {load.ratio !== null && <span class="muted">{percent(load.ratio, 1)}</span>}
    </span>
  );
}

function events(value: number | null) {
  return <span class={value ? undefined : "muted"}>{value === null ? "–" : count(value)}</span>;
}

function fields(params: Params): Field<Interface>[] {
  const each = (field: Omit<Field<Interface>, "cell">, cell: (load: Load) => ComponentChildren): Field<Interface> => ({
    ...field,
    cell: (port) => sides.map((side) => <div key={side}>{cell(port[side])}</div>),
  });
  return [
    {
      title: "Interface",
      cell: (port) => (
        <>
          <div>
            <Link to={graph(port, "in", params)}>{port.name || `index ${port.index}`}</Link>{" "}
            {port.exporter_name || port.exporter} {port.down && <span class="badge">down</span>}
          </div>
          <div class="muted label">{port.description || port.provider || "\u00a0"}</div>
        </>
      ),
    },
    {
      title: "Speed",
      hint: "Below it, where the load comes from",
      kind: "number",
      cell: (port) => (
        <>
          <Rate value={port.speed} />
          <div class="muted">{sources[port.source]}</div>
        </>
      ),
    },
    {
      title: "Direction",
      cell: (port) =>
        sides.map((side) => (
          <div key={side}>
            <Link to={graph(port, side, params)}>{side}</Link>
          </div>
        )),
    },
    each({ title: "Average", kind: "number" }, (load) => <Rate value={load.avg} />),
    each({ title: "Peak", kind: "number", hint: "The busiest five minutes" }, (load) => <Rate value={load.peak} />),
    each({ title: "Peak load", kind: "wide", hint: "On the wire, as a share of the speed" }, (load) => (
      <span class="load">
        <Bar part={load.percent && Math.min(load.percent, 100)} whole={100} />
        <span class={load.percent === null ? "muted" : undefined}>{percent(load.percent, 100)}</span>
      </span>
    )),
    each({ title: "Discards", kind: "number" }, (load) => events(load.discards)),
    each({ title: "Errors", kind: "number" }, (load) => events(load.errors)),
    each({ title: "Flows and counters" }, (load) => <Comparison load={load} />),
  ];
}

function chosen(ports: Interface[], { search = "", order }: Params): Interface[] {
  const words = search.toLowerCase().split(/\s+/);
  const text = (p: Interface) => [p.site, p.exporter, p.exporter_name, p.name, p.description, p.provider].join(" ");
  const most = (p: Interface, name: "percent" | "avg") => Math.max(p.in[name] ?? -1, p.out[name] ?? -1);
  const faults = (p: Interface) => sides.filter((side) => differs(p[side])).length;
  const found = ports.filter((p) => words.every((word) => text(p).toLowerCase().includes(word)));
  if (order === "exporter") return found;
  return found.sort(
    (a, b) =>
      (order === "differing" ? faults(b) - faults(a) : 0) ||
      (order === "load" ? most(b, "percent") - most(a, "percent") : 0) ||
      most(b, "avg") - most(a, "avg"),
  );
}

function Ports({ answer, params }: { answer: Interfaces; params: Params }) {
  const ports = chosen(answer.interfaces, params);
  if (answer.interfaces.length === 0) {
    return <Empty title="No data for this time range">No counters or flows name an interface in it.</Empty>;
  }
  if (ports.length === 0) return <Empty title="No interface matches">Change or clear the search.</Empty>;
  return (
    <>
      <p class="caption">
        {ports.length > rowsShown ? `The first ${rowsShown} of ` : ""}
        {countOf(ports.length, "interface")}. Rates are of Ethernet frames. The last column has flows as a share of the
        counters.
      </p>
      <Table fields={fields(params)} rows={ports.slice(0, rowsShown)} clickable />
    </>
  );
}

export function InterfacesPage({ params: given }: { params: Params }) {
  const asked = { from: given.from ?? "1h", to: given.to };
  const params = { ...asked, search: given.search, order: given.order ?? "load" };
  const interfaces = useQuery("interfaces", asked);
  const { data } = interfaces;
  const problems = data?.mismatches.map((m) => ({ ...m, subject: m.exporter_name || m.exporter })) ?? [];
  return (
    <>
      <div class="controls">
        <Range params={params} shown={data} />
        <Text name="search" label="Search" params={params} placeholder="router, port or provider" />
        <Choice name="order" label="Order" params={params} options={orders} />
      </div>
      {problems.length > 0 && (
        <Card id="mismatches" title="Where flows and counters differ">
          <Problems problems={problems} />
        </Card>
      )}
      <Card id="interfaces" title="Interfaces" aside={data && period(data.from, data.to)}>
        <Notes notes={data?.notes} />
        <Loaded query={interfaces}>{(answer) => <Ports answer={answer} params={params} />}</Loaded>
        {data && <Source answer={data} endpoint="interfaces" params={asked} />}
      </Card>
    </>
  );
}
