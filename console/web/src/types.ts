// The answers of the API. Its reference is api/v1/openapi.json.

export type Unit = "bits" | "packets" | "flows" | "in_percent" | "out_percent";

export interface Column {
  name: string;
  doc: string;
  group: boolean;
}

export interface Cell {
  value: string;
  name?: string;
}

export interface Answer {
  from: string;
  to: string;
  tables: string[];
  notes: string[];
  sql: string;
}

export interface Group {
  key: Cell[];
  other: boolean;
  filter: string;
}

export interface Line extends Group {
  points: number[];
  min: number;
  avg: number;
  max: number;
  p95: number;
}

export interface Graph {
  by: string[];
  rows: Line[];
  total: Line;
}

export interface Series extends Answer {
  unit: Unit;
  by: string[];
  step: number;
  times: number[];
  seconds: number[];
  forward: Graph;
  reverse?: Graph;
  previous?: Graph;
}

export interface Share extends Group {
  avg: number;
}

export interface Top extends Answer {
  unit: Unit;
  by: string[];
  rows: Share[];
  total: number;
}

export interface Flows extends Answer {
  columns: string[];
  rows: string[][];
}

export interface Completion {
  start: number;
  end: number;
  suggestions: { text: string; detail: string }[];
  error?: Failure;
}

export interface Failure {
  message: string;
  parameter?: string;
  span?: { start: number; end: number };
}

export interface Route {
  router?: string;
  router_name: string;
  peer_addr?: string;
  peer_as: number;
  rib: string;
  rd: string;
  prefix: string;
  next_hop?: string;
  as_path: number[];
  communities: string[];
  large_communities: string[];
  local_pref: number;
  med: number;
  chosen: boolean;
  reason: string;
}

export interface Routes {
  at: string;
  candidates: Route[];
}

export interface Change {
  time: string;
  router: string;
  action: string;
  peer: string;
  peer_as: number;
  rib: string;
  prefix: string;
  next_hop: string;
  as_path: number[];
  summary: string;
}

export interface Changes extends Answer {
  changes: Change[];
}

export interface Way {
  exporter: string;
  interface: string;
  provider: string;
  as_path: number[];
  prefix: string;
}

export interface Move extends Group {
  moved: number;
  before: number;
  after: number;
  old: Way;
  new: Way;
  cause?: Change;
}

export interface Moved extends Answer {
  before_from: string;
  before_to: string;
  moves: Move[];
}

export interface Candidate {
  as: Cell;
  total: number;
  sent: number;
  ends_there: number;
  received: number;
  relation: "" | "provider" | "neighbour";
}

export interface Peering extends Answer {
  total: number;
  candidates: Candidate[];
}

export interface Problem {
  subject: string;
  what: string;
  advice: string;
}

export interface Exporter {
  site: string;
  address: string;
  name: string;
  protocol: string;
  last_seen: string;
  flows: number;
  malformed: number;
  missed: number;
  sampling_rate: number;
  sampling_source: string;
  clock_skew_ns: number;
  router?: string;
}

export interface System {
  nodes: { name: string; role: string; site: string; last_seen: string }[];
  exporters: Exporter[];
  routers: {
    site: string;
    address: string;
    name: string;
    state: string;
    since: string;
    peers: number;
    routes: number;
  }[];
  partitions: { partition: number; node: string; lag: number }[];
  drops: { stage: string; reason: string; count: number; advice: string }[];
  links: { from: string; to: string }[];
  problems: Problem[];
}
