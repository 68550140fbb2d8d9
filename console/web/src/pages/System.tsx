import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { useQuery } from "../api";
import { Mesh } from "../charts/Mesh";
import { ago, count, duration } from "../format";
import { Card, Empty, Loaded, Notes, Unknown } from "../parts/Card";
import { Text } from "../parts/fields";
import { Link } from "../parts/Link";
import { Problems, whyUnknown } from "../parts/Problems";
import { type Field, Table } from "../parts/Table";
import { Value } from "../parts/values";
import type { StatusExporter, StatusOverview, StatusProblem } from "../types";
import { exporterFilter, href, type Params } from "../view";

type Row<K extends keyof StatusOverview> = StatusOverview[K][number];

type ProblemsOf = (exporter: StatusExporter) => StatusProblem[];

function indexProblems(problems: StatusProblem[]): ProblemsOf {
  const bySubject = new Map<string, StatusProblem[]>();
  for (const p of problems) bySubject.set(p.subject, [...(bySubject.get(p.subject) ?? []), p]);
  return (e) => bySubject.get(`exporter ${e.address}${e.site === "default" ? "" : ` at ${e.site}`}`) ?? [];
}

function Diagnosis({ own }: { own: StatusProblem[] }) {
  if (own.length === 0) return <span class="badge good">fine</span>;
  return (
    <>
      {own.map((p) => (
        <div key={p.what} class="bad" title={p.advice}>
          {p.what}
        </div>
      ))}
    </>
  );
}

function Sampling({ exporter: e }: { exporter: StatusExporter }) {
  if (e.sampling_rate === 0 || e.sampling_source === "unknown") return <span class="muted">unknown</span>;
  return <Value cell={{ value: `1:${e.sampling_rate}`, name: e.sampling_source }} />;
}

function exporterFields(problemsOf: ProblemsOf): Field<StatusExporter>[] {
  const traffic = (e: StatusExporter) =>
    href("explore", { filter: exporterFilter(e.address, e.site), by: "in_if_name", count: "all" });
  return [
    {
      title: "Exporter",
      cell: (e) => (
        <Link to={traffic(e)}>
          <Value cell={{ value: e.address, name: e.name }} />
        </Link>
      ),
    },
    { title: "Diagnosis", kind: "prose", cell: (e) => <Diagnosis own={problemsOf(e)} /> },
    { title: "Site", cell: (e) => e.site },
    { title: "Protocol", cell: (e) => e.protocol },
    { title: "Last seen", cell: (e) => ago(e.last_seen) },
    { title: "Sampling", cell: (e) => <Sampling exporter={e} /> },
    { title: "BMP router", cell: (e) => e.router ?? "–" },
    { title: "Flows", kind: "number", cell: (e) => <data value={e.flows}>{count(e.flows)}</data> },
    { title: "Missed", kind: "number", hint: "Sequence numbers that never arrived", cell: (e) => count(e.missed) },
    { title: "Malformed", kind: "number", cell: (e) => count(e.malformed) },
    {
      title: "Clock skew",
      kind: "number",
      hint: "sFlow does not give the exporter's time",
      cell: (e) => (e.protocol.startsWith("sflow") ? "–" : duration(e.clock_skew_ns / 1e9)),
    },
  ];
}

const routerFields: Field<Row<"routers">>[] = [
  { title: "Router", cell: (r) => <Value cell={{ value: r.address, name: r.name }} /> },
  { title: "State", cell: (r) => <span class={`badge ${r.state === "up" ? "good" : "bad"}`}>{r.state}</span> },
  { title: "Site", cell: (r) => r.site },
  { title: "Since", cell: (r) => ago(r.since) },
  { title: "Peers", kind: "number", cell: (r) => count(r.peers) },
  { title: "Routes", kind: "number", cell: (r) => <data value={r.routes}>{count(r.routes)}</data> },
];

const nodeFields: Field<Row<"nodes">>[] = [
  { title: "Node", cell: (n) => n.name },
  { title: "Role", cell: (n) => n.role },
  { title: "Site", cell: (n) => n.site },
  { title: "Last report", cell: (n) => ago(n.last_seen) },
];

const partitionFields: Field<Row<"partitions">>[] = [
  { title: "Partition", cell: (p) => p.partition },
  { title: "Worker", cell: (p) => p.node || <span class="badge bad">none</span> },
  { title: "Records behind", kind: "number", hint: "In Kafka, and not yet in ClickHouse", cell: (p) => count(p.lag) },
];

const dropFields: Field<Row<"drops">>[] = [
  { title: "Stage", cell: (d) => d.stage },
  { title: "Reason", cell: (d) => d.reason },
  { title: "Count", kind: "number", cell: (d) => count(d.count) },
  { title: "What to do", kind: "prose", cell: (d) => d.advice },
];

interface ListProps<T> {
  id: string;
  title: string;
  fields: Field<T>[];
  rows: T[];
  /** What to say when there are no rows: the fact, and what to do. */
  none: [string, string];
  /** Why rows may be missing. */
  unknown?: string;
  children?: ComponentChildren;
}

const rowsAtFirst = 50;

function List<T>({ id, title, fields, rows, none, unknown, children }: ListProps<T>) {
  const [all, setAll] = useState(false);
  const shown = all ? rows : rows.slice(0, rowsAtFirst);
  const more = shown.length < rows.length && (
    <button type="button" class="quiet" onClick={() => setAll(true)}>
      Show all {count(rows.length)}
    </button>
  );
  return (
    <Card id={id} title={title} aside={more}>
      {children}
      {rows.length > 0 ? (
        <>
          <Notes notes={unknown ? [`Some may be missing, because ${unknown}.`] : []} />
          <Table fields={fields} rows={shown} />
        </>
      ) : unknown ? (
        <Unknown because={unknown} />
      ) : (
        <Empty title={none[0]}>{none[1]}</Empty>
      )}
    </Card>
  );
}

/** A long list has a search, and starts with the exporters that have most problems. */
function Exporters({ system, params }: { system: StatusOverview; params: Params }) {
  const problemsOf = indexProblems(system.problems);
  const long = system.exporters.length > rowsAtFirst;
  const wanted = (long && params.find?.toLowerCase()) || "";
  const rows = system.exporters.filter((e) =>
    [e.address, e.name, e.site, ...problemsOf(e).map((p) => p.what)].join(" ").toLowerCase().includes(wanted),
  );
  if (long) rows.sort((a, b) => problemsOf(b).length - problemsOf(a).length);
  return (
    <List
      id="exporters"
      title="Exporters"
      fields={exporterFields(problemsOf)}
      rows={rows}
      unknown={whyUnknown(system, "exporters")}
      none={
        wanted
          ? ["No exporter matches", "Try a part of its address, name, site or diagnosis."]
          : ["No exporter has sent flows", "Send NetFlow, IPFIX or sFlow to an address in collect.flow_listen."]
      }
    >
      {long && (
        <div class="controls">
          <Text name="find" label="Find" params={params} placeholder="name or problem" />
        </div>
      )}
    </List>
  );
}

function Sections({ system, params }: { system: StatusOverview; params: Params }) {
  const linksUnknown = whyUnknown(system, "links");
  return (
    <div class="stack">
      <Card id="problems" title="What is wrong">
        <Problems problems={system.summary} />
      </Card>
      <Exporters system={system} params={params} />
      <div class="columns two">
        <List
          id="routers"
          title="BMP sessions"
          fields={routerFields}
          rows={system.routers}
          unknown={whyUnknown(system, "routers")}
          none={["No router sends BMP", "Point your routers at collect.bmp_listen to give flows their routes."]}
        />
        <List
          id="nodes"
          title="Nodes"
          fields={nodeFields}
          rows={system.nodes}
          unknown={whyUnknown(system, "nodes")}
          none={["No process has reported", "Start weir up, or weir collect and weir enrich."]}
        />
        <List
          id="partitions"
          title="Lag"
          fields={partitionFields}
          rows={system.partitions}
          unknown={whyUnknown(system, "partitions")}
          none={["The flow topic does not exist", "Run weir migrate."]}
        />
        <Card id="mesh" title="Overlay">
          {system.links.length > 0 ? (
            <Mesh links={system.links} />
          ) : linksUnknown ? (
            <Unknown because={linksUnknown} />
          ) : (
            <Empty title="No relay links">
              To join sites, set overlay.listen and overlay.peers and run weir relay.
            </Empty>
          )}
        </Card>
      </div>
      {system.drops.length > 0 && (
        <Card id="drops" title="Dropped">
          <Table fields={dropFields} rows={system.drops} />
        </Card>
      )}
    </div>
  );
}

export function SystemPage({ params }: { params: Params }) {
  return <Loaded query={useQuery("system", {})}>{(system) => <Sections system={system} params={params} />}</Loaded>;
}
