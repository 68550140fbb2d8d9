// Generated from api/v1/openapi.json, by: go test ./console/internal/api -update

export interface AccessUser {
  /** The tenants that the parameter as may name. */
  may_view: string[];
  /** The name that the proxy gave, or that of the token's holder. Empty for the shared password, and with no sign-in. */
  name: string;
  role: "tenant" | "reader" | "admin";
  /** The tenant whose data the answers hold. */
  tenant?: string;
}

export interface Answer {
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  /** What a reader must know to trust the figures. */
  notes: string[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface Answers {
  alerts: AttackviewAlerts;
  attacks: AttackviewList;
  "attacks/approve": AttackviewRules;
  "attacks/block": AttackviewRules;
  "attacks/log": AttackviewLog;
  "attacks/rules": AttackviewRules;
  "attacks/show": AttackviewDetail;
  "attacks/unblock": AttackviewRules;
  bill: Bills;
  "bill/close": Closing;
  columns: ColumnList;
  complete: Completion;
  coverage: ExporterHealth;
  flows: FlowList;
  health: StatusHealth;
  interfaces: Interfaces;
  moved: Moved;
  nat: NAT;
  peering: Peering;
  "route-changes": Changes;
  routes: RouteviewAnswer;
  "rpki-impact": RPKIImpact;
  "rpki-prefixes": InvalidPrefixes;
  sankey: Sankey;
  series: Series;
  spoofing: Spoofing;
  system: StatusOverview;
  top: Top;
  user: AccessUser;
  views: SavedviewList;
  "views/delete": SavedviewView;
  "views/save": SavedviewView;
  whatif: WhatIf;
}

export interface AttackASShare {
  as: number;
  name?: string;
  share: number;
}

export interface AttackAttack {
  bps: number;
  classes: string[];
  customer?: string;
  destination_ports: AttackPortShare[];
  detected: string;
  direction: string;
  dropped_bps: number;
  dropped_pps: number;
  end?: string;
  end_reason?: string;
  events: AttackEvent[];
  graph: AttackGraph;
  id: string;
  imported?: boolean;
  kind: string;
  late: boolean;
  links: AttackLink[];
  live: boolean;
  network?: string;
  normal?: AttackSample[];
  packet_sizes: AttackSizeShare[];
  peak_bps: number;
  peak_pps: number;
  pps: number;
  prefixes?: string[];
  report_delay_ns: number;
  scope: string;
  seen: string;
  signature?: AttackSample[];
  source_ases: AttackASShare[];
  source_ports: AttackPortShare[];
  start: string;
  state: string;
  target: string;
  /** Absent where a tenant may not see it. */
  threshold_bps?: number;
  /** Absent where a tenant may not see it. */
  threshold_pps?: number;
  updated: string;
  vector?: string;
  watched_before?: boolean;
}

export interface AttackEvent {
  at: string;
  bps: number;
  pps: number;
  type: string;
}

export interface AttackGraph {
  bps: number[];
  pps: number[];
  start: string;
  step_seconds: number;
}

export interface AttackLink {
  exporter: string;
  exporter_name?: string;
  in_if: number;
  in_if_name?: string;
  provider?: string;
  share: number;
  site: string;
}

export interface AttackPortShare {
  port: number;
  share: number;
}

export interface AttackSample {
  dst: string;
  dst_port?: number;
  fragment?: string;
  icmp_type?: number;
  proto: number;
  share: number;
  size: number;
  src: string;
  src_port?: number;
  tcp_flags?: number;
}

export interface AttackSizeShare {
  from: number;
  share: number;
  to: number;
}

export interface AttackviewAlert {
  /** With compare, the earlier rate when it fired. */
  baseline?: number;
  count: string;
  end?: string;
  /** A filter that selects its traffic. */
  filter: string;
  /** The value of each column that it is grouped by. */
  group: number;
  id: string;
  /** A filter that selects the group. */
  key: string;
  /** The group, in words. */
  label: string;
  /** The rate at which it fired. */
  level: number;
  /** As in detect.alerts. */
  name: string;
  side: "above" | "below";
  start: string;
  state: "firing" | "resolved";
  /** Its state in a sentence. */
  summary: string;
  unit: Unit;
  /** The rate when it got its state. */
  value: number;
}

export interface AttackviewAlerts {
  alerts: AttackviewAlert[];
}

export interface AttackviewDetail {
  actions: MitigationAction[];
  attack: AttackAttack;
  /** Selects the target's flows. */
  filter: string;
  /** The mode of mitigation. */
  mode: "" | "suggest" | "approve" | "automatic";
  rules: MitigationRule[];
}

export interface AttackviewList {
  attacks: AttackviewRow[];
  notes: string[];
  /** How many match, past the limit too. */
  total: number;
}

export interface AttackviewLog {
  actions: MitigationAction[];
}

export interface AttackviewRow {
  customer?: string;
  direction: "inbound" | "outbound";
  /** Absent while it is under way. */
  end?: string;
  id: string;
  kind: string;
  /** It was found in a backlog or an import, not as it began. */
  late: boolean;
  /** The state of the rule against it that got furthest. Empty if there is none. */
  mitigation: string;
  peak_bps: number;
  peak_pps: number;
  start: string;
  state: "active" | "ended";
  /** An address or a prefix. */
  target: string;
  vector?: string;
}

export interface AttackviewRules {
  /** The mode of mitigation. Empty if no detector has run. */
  mode: "" | "suggest" | "approve" | "automatic";
  notes: string[];
  rules: MitigationRule[];
}

export interface Bill {
  account: string;
  /** An exact decimal. Null if the account has no price. */
  amount: string | null;
  /** The rate that the account's method gives. Null for a bill by volume. */
  billed_bps: number | null;
  /** The volume that it gives. Null for a bill by rate. */
  billed_bytes: number | null;
  /** In a running period, how many more samples may exceed the commit for free. With no commit, the figure so far. */
  bursts_left: number | null;
  closed_at?: string;
  closed_by?: string;
  /** In bit/s, or in bytes for a bill by volume. */
  commit: number | null;
  /** Bytes in flows over bytes in interface counters, in the samples that have both. */
  counter_ratio: number | null;
  /** How many of the ranked ones came from interface counters. */
  counter_samples: number;
  /** The share of the samples so far that are not missing, from 0 to 1. */
  coverage: number | null;
  /** What a closed bill's terms give on today's data, if that differs. */
  current?: BillingFigures;
  /** Current, less the closed figures. */
  difference?: BillingDifference;
  from: string;
  /** With what is known of missing samples. */
  in_bytes: number | null;
  /** The 95th percentile of what entered our network. */
  in_p95_bps: number | null;
  /** Those that were summed, each after its exporter. */
  interfaces: string[];
  /** How many were left out, since some of their traffic is unknown. */
  missing_samples: number;
  /** The month in which the period starts, or empty for a range of your own. */
  month: string;
  notes: string[];
  out_bytes: number | null;
  /** That of what left it. */
  out_p95_bps: number | null;
  /** Why the bill has no figures. */
  problem?: string;
  /** How many 5-minute samples were ranked. */
  samples: number;
  /** The most that packet sampling moves the billed sample or volume, as a share of it, 19 times in 20. */
  sampling_error: number | null;
  /** With samples=true. */
  series?: BillSeries;
  /** An open bill's period is over, but its figures follow the data. */
  state: "running" | "open" | "closed";
  terms: BillingTerms;
  /** The period's end, which is excluded. */
  to: string;
}

export interface BillSeries {
  /** Null for a missing sample. */
  in_bps: (number | null)[];
  out_bps: (number | null)[];
}

export interface BillingDifference {
  amount: string | null;
  billed_bps: number | null;
  billed_bytes: number | null;
}

export interface BillingFigures {
  /** An exact decimal. Null if the account has no price. */
  amount: string | null;
  /** The rate that the account's method gives. Null for a bill by volume. */
  billed_bps: number | null;
  /** The volume that it gives. Null for a bill by rate. */
  billed_bytes: number | null;
  /** In a running period, how many more samples may exceed the commit for free. With no commit, the figure so far. */
  bursts_left: number | null;
  /** In bit/s, or in bytes for a bill by volume. */
  commit: number | null;
  /** Bytes in flows over bytes in interface counters, in the samples that have both. */
  counter_ratio: number | null;
  /** How many of the ranked ones came from interface counters. */
  counter_samples: number;
  /** The share of the samples so far that are not missing, from 0 to 1. */
  coverage: number | null;
  /** With what is known of missing samples. */
  in_bytes: number | null;
  /** The 95th percentile of what entered our network. */
  in_p95_bps: number | null;
  /** How many were left out, since some of their traffic is unknown. */
  missing_samples: number;
  out_bytes: number | null;
  /** That of what left it. */
  out_p95_bps: number | null;
  /** How many 5-minute samples were ranked. */
  samples: number;
  /** The most that packet sampling moves the billed sample or volume, as a share of it, 19 times in 20. */
  sampling_error: number | null;
}

export interface BillingTerms {
  commit: string;
  currency: string;
  filter: string;
  layer: string;
  method: string;
  name: string;
  overage_price: string;
  price: string;
  source: string;
  start_day: string;
  time_zone: string;
}

export interface Bills {
  bills: Bill[];
  notes: string[];
}

export interface Candidate {
  as: Cell;
  /** The part of that whose path ends at the AS. */
  ends_there: number;
  /** Received with the AS as its source. */
  received: number;
  /** provider if it is first in a path over a transit link, neighbour if over another link, or else empty. */
  relation: "" | "provider" | "neighbour";
  /** Sent with the AS anywhere in its path. */
  sent: number;
  /** Sent plus received, in bit/s. */
  total: number;
}

export interface Cell {
  /** The name of an AS, protocol, port or exporter, or the names of TCP flags. */
  name?: string;
  /** As a filter takes it. Empty if unknown. */
  value: string;
}

export interface Change {
  /** announce, withdraw, peer_up or peer_down. */
  action: string;
  as_path: number[];
  /** What such an announcement changed. */
  differences: Difference[];
  /** True for a route that the router did not send again after BMP reconnected. */
  implied: boolean;
  next_hop: string;
  peer: string;
  peer_as: number;
  /** Empty for a change of a whole session. */
  prefix: string;
  /** The peer's distinguisher, or else the route's. Empty in the global table. */
  rd: string;
  /** True for an announcement of a route that was in force. */
  replaces: boolean;
  rib: string;
  router: string;
  router_name: string;
  site: string;
  /** The change in a sentence. */
  summary: string;
  time: string;
  /** The name of the peer's VRF, if the router gives it. */
  vrf: string;
}

export interface Changes {
  changes: Change[];
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  /** What a reader must know to trust the figures. */
  notes: string[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface Closing {
  /** How many bills this request closed. One that was closed before stays as it is. */
  closed: number;
  notes: string[];
  /** Why the others stay open. */
  refused: string[];
}

export interface Column {
  doc: string;
  /** Whether traffic can be grouped by it. */
  group: boolean;
  name: string;
  /** Whether the rollups have it. */
  rollup: boolean;
  /** Its type in ClickHouse. */
  type: string;
}

export interface ColumnList {
  columns: Column[];
  /** Some columns that are worked out from those. Other prefix lengths and places in the path can be named too. */
  derived: Column[];
}

export interface Completion {
  /** The one after the last. */
  end: number;
  error?: Failure;
  /** About comparisons that may not mean what was intended. */
  hints: FilterHint[];
  /** The first character that a suggestion replaces. */
  start: number;
  suggestions: FilterSuggestion[];
}

export interface Difference {
  attribute: string;
  new: string;
  old: string;
}

export interface Doubt {
  because: string;
  bps: number;
  cause: "no_routes" | "best_only" | "pre_policy" | "by_as" | "unexplained" | "local_pref" | "interface" | "igp" | "multipath" | "inbound";
  /** Of touched_bps, from 0 to 1. */
  share: number;
}

export interface Earlier {
  /** False if one period has data for less than half as long as the other. A change in the average then says little. */
  comparable: boolean;
  from: string;
  /** How much of each bucket it covers. */
  seconds: number[];
  /** How many seconds earlier it starts. */
  shift: number;
  /** When each of its buckets starts, in Unix seconds. */
  times: number[];
  to: string;
}

export interface ExporterHealth {
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  /** What a reader must know to trust the figures. */
  notes: string[];
  samples: HealthSample[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface Failure {
  /** The server that cannot be reached, if that is the cause. */
  down?: string;
  message: string;
  /** The parameter at fault. */
  parameter?: string;
  /** The place of a mistake in a filter. */
  span?: Span;
}

export interface FilterHint {
  /** The one after its last. */
  end: number;
  /** What could stand there. */
  instead: string;
  message: string;
  /** The comparison's first character, from 0. */
  start: number;
}

export interface FilterSuggestion {
  detail: string;
  text: string;
}

export interface FlowList {
  columns: string[];
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  /** The page before this one, if there is one. */
  newer?: string;
  /** What a reader must know to trust the figures. */
  notes: string[];
  /** How many of them come before this page. */
  offset: number;
  /** The page after this one, if there is one. */
  older?: string;
  /** Each flow's values, as text. Bytes and packets are as exported, not scaled. A time that the exporter did not give is empty. */
  rows: string[][];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** How many flows match, on all pages. */
  total: number;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface Graph {
  /** The columns of the rows' keys. The reverse direction has their opposites. */
  by: string[];
  /** How the traffic was counted. */
  count: "entering" | "in" | "out" | "leaving" | "all";
  /** Which way the traffic goes, in words such as: to dst_as. */
  direction: string;
  /** How much of the range has data. The total's average is over this time. */
  known_seconds: number;
  rows: Line[];
  total: Line;
}

export interface Group {
  /** A filter that selects this group. */
  filter: string;
  /** One value for each column grouped by. Empty for the rest, and for a total. */
  key: Cell[];
  /** True for the rest: all groups below the top ones, as one. */
  other: boolean;
}

export interface HealthSample {
  datagrams: number;
  /** Datagrams, data sets and records that Weir could not decode or set aside. */
  dropped: number;
  /** By an sFlow agent. */
  dropped_samples: number;
  exporter: string;
  flows: number;
  /** Sequence numbers that never arrived. */
  missed: number;
  protocol: string;
  /** Flows that classifiers rejected. */
  rejected: number;
  /** Flows that a rate limit left out. Those that it kept stand for them. */
  resampled: number;
  /** Of the latest flow. */
  sampling_rate: number;
  sampling_source: string;
  site: string;
  state: "seen" | "silent";
  time: string;
}

export interface Holder {
  /** False if the allocation or the release is missing. */
  certain: boolean;
  exporter: string;
  /** Absent if the allocation is missing. */
  from?: string;
  kind: "session" | "binding" | "port_block" | "address";
  port_end: number;
  port_start: number;
  /** 0 is every protocol. */
  proto: number;
  site: string;
  /** The inside address. For NAT64 and DS-Lite it is an IPv6 address. */
  subscriber: string;
  /** Excluded, and absent while the lease is open. If the release is missing, it is the latest that it can have been. */
  to?: string;
  /** The name or number of the subscriber's VRF. Empty for the global table. */
  vrf: string;
}

export interface Impact {
  /** To destinations that no other route covers. */
  lost_bps: number;
  /** To destinations that another route covers. */
  moved_bps: number;
  /** From sources that no other route covers, and to which no reply could go. */
  unanswered_bps: number;
}

export interface ImpactRow {
  /** The origin of the invalid route. */
  as: Cell;
  /** At either end of the traffic. Empty if there is none. */
  customer: string;
  /** To destinations that no other route covers. */
  lost_bps: number;
  /** To destinations that another route covers. */
  moved_bps: number;
  /** Of the invalid route. */
  prefix: string;
  /** From sources that no other route covers, and to which no reply could go. */
  unanswered_bps: number;
}

export interface Interface {
  boundary: string;
  description: string;
  down: boolean;
  exporter: string;
  exporter_name: string;
  in: Load;
  index: number;
  name: string;
  out: Load;
  provider: string;
  site: string;
  /** Where its load comes from. */
  source: "snmp" | "gnmi" | "sflow" | "flows";
  /** In bit/s. */
  speed: number | null;
}

export interface Interfaces {
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  interfaces: Interface[];
  mismatches: Mismatch[];
  /** What a reader must know to trust the figures. */
  notes: string[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface InvalidPrefix {
  /** origin: the VRPs name other ASes. length: it is longer than its AS may announce. as0: they allow no AS. as_set: its path ends in a set. */
  cause: "origin" | "length" | "as0" | "as_set";
  /** Of the customer, or of the network. */
  name: string;
  origin_as: Cell;
  owner: "own" | "customer";
  prefix: string;
  /** True if all of them are known to reject it. */
  rejected: boolean;
  /** Those that have the route. */
  routers: string[];
  /** invalid_covered if a route that is not invalid covers the whole prefix. */
  rpki: "invalid" | "invalid_covered";
  /** Those that cover it. */
  vrps: string[];
}

export interface InvalidPrefixes {
  /** How many pairs of a prefix and an origin were checked. */
  checked: number;
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  /** What a reader must know to trust the figures. */
  notes: string[];
  rows: InvalidPrefix[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** Why nothing could be checked, if nothing could. */
  unknown?: string;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface Line {
  /** The rate over the time that has data. */
  avg: number | null;
  /** A filter that selects this group. */
  filter: string;
  /** One value for each column grouped by. Empty for the rest, and for a total. */
  key: Cell[];
  /** The rate in the latest whole bucket that has data from any exporter. Null if the row's own were silent then. */
  last: number | null;
  /** The highest rate in a whole bucket. */
  max: number | null;
  /** The lowest rate in a whole bucket. */
  min: number | null;
  /** True for the rest: all groups below the top ones, as one. */
  other: boolean;
  /** The highest rate left when the top 5% of whole buckets are dropped. */
  p95: number | null;
  /** The rate in each bucket, over the seconds of it that have data. Null if none has. */
  points: (number | null)[];
  /** The total in the time that has data: packets or flows with those units, and otherwise bytes. */
  volume: number | null;
}

export interface LinkLoad {
  /** The same after the failure, or in its worst case. */
  after_bps: number | null;
  after_percent: number | null;
  /** What leaves by it, in bits of IP packets. */
  before_bps: number;
  /** Of its speed, on the wire. */
  before_percent: number | null;
  /** The first AS of such a route. */
  dst_peer_as: number;
  exporter: string;
  exporter_name: string;
  /** Selects the link, for down too. Empty if it is no link. */
  filter: string;
  /** The place in words. */
  label: string;
  /** That of a route whose link is not known. */
  next_hop: string;
  /** 0 if it is no known link. */
  out_if: number;
  out_if_name: string;
  out_if_provider: string;
  /** unknown_link has a route whose interface no flow shows. unknown has no route that Weir can see, or is a link whose load depends on the IGP. */
  outcome: "up" | "overflow" | "down" | "unreachable" | "unknown_link" | "unknown";
  site: string;
  speed_bps: number | null;
  /** The part of what it gains that is uncertain. */
  uncertain_bps: number;
  /** Only where no failure is named. */
  worst?: WorstCase;
}

export interface Load {
  /** In bit/s of frames, over the time that has data. */
  avg: number | null;
  /** The time that has both counters and complete flows. The next figures are of that time. */
  compared_seconds: number;
  /** In bit/s. */
  counters: number | null;
  /** Packets, in the range. Null without counters, as is errors. */
  discards: number | null;
  errors: number | null;
  /** The sampling rate with which the flows would agree. */
  fitting_rate?: number;
  /** In bit/s, at the counters' layer. */
  flows: number | null;
  layer: "" | "frame" | "frame_without_fcs" | "ip";
  /** In the busiest five minutes. */
  peak: number | null;
  /** That peak on the wire, as a share of the speed. */
  percent: number | null;
  /** Flows over counters. */
  ratio: number | null;
  /** The verdict in words. */
  reason: string;
  /** How far the ratio may be from 1, given the sampling and the time compared. */
  tolerance: number | null;
  verdict: "unknown" | "agrees" | "too_little" | "counted_elsewhere" | "rejected" | "wrong_rate" | "missing_rate" | "direction_not_sampled" | "port_not_sampled" | "double_sampling" | "export_loss" | "not_ip" | "no_flows";
}

export interface Mismatch {
  advice: string;
  cause: string;
  compared_seconds: number;
  /** How many directions of its ports have it. */
  directions: number;
  exporter: string;
  exporter_name: string;
  site: string;
  what: string;
}

export interface MitigationAction {
  action: "block" | "approve" | "unblock" | "keep" | "expire" | "withdraw";
  /** The attack's id. */
  attack?: string;
  /** A user, or weir for what it did by itself. */
  by: string;
  id: string;
  reason?: string;
  /** It was asked for, and not done. */
  refused: boolean;
  /** The id of the request that it answers. */
  request?: string;
  /** The rule's id. */
  rule?: string;
  target: string;
  /** The rule, in words. */
  text?: string;
  time: string;
}

export interface MitigationMatch {
  destination?: string;
  dst_ports?: number[];
  /** TCP flags of which none may be set. */
  flags_clear?: number;
  /** TCP flags that must all be set. */
  flags_set?: number;
  /** Only fragments after the first, which have no ports. */
  fragments?: boolean;
  /** The least IP length. */
  min_size?: number;
  proto?: number;
  source?: string;
  src_ports?: number[];
}

export interface MitigationRule {
  /** The attack's id. Absent if it was made by hand for an address. */
  attack?: string;
  /** Who put it in force. */
  by?: string;
  /** When it got its state. */
  changed: string;
  /** The share of the attack that it hits, from 0 to 1. Absent if unknown. */
  covers?: number;
  created: string;
  /** When an active rule ends, unless it is kept longer. */
  expires?: string;
  id: string;
  /** It has been kept past its first expiry. */
  kept?: boolean;
  /** A person made it, or set its duration. */
  manual?: boolean;
  /** Each is one BGP route. */
  matches: MitigationMatch[];
  method: "flowspec" | "blackhole";
  /** The share of the target's normal packets that it would also hit, from 0 to 1. Absent if unknown. */
  normal_share?: number;
  outbound?: boolean;
  /** The BGP peers that have been sent it, and are up. */
  peers: string[];
  /** Why it has this state. */
  reason?: string;
  /** How long it lasts after the last sign of need. */
  seconds?: number;
  state: "suggested" | "pending" | "refused" | "active" | "expired" | "withdrawn" | "lapsed";
  /** What it protects, or the source of an outbound attack. */
  target: string;
  /** The matches, in words. */
  text: string;
}

export interface Move {
  /** Its traffic in the later period, in bit/s. */
  after: number;
  /** Its traffic in the earlier period, in bit/s. */
  before: number;
  /** The route change that explains it, if there is one. */
  cause?: Change;
  /** A filter that selects this group. */
  filter: string;
  /** One value for each column grouped by. Empty for the rest, and for a total. */
  key: Cell[];
  /** The share of its traffic that changed way, times the lesser of before and after, in bit/s. */
  moved: number;
  /** The way that took it. */
  new: Way;
  /** The way that lost the largest share. */
  old: Way;
  /** True for the rest: all groups below the top ones, as one. */
  other: boolean;
  /** The name of the destination's VRF, or # and its number. Empty for the global table. */
  vrf: string;
}

export interface Moved {
  before_from: string;
  before_to: string;
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  moves: Move[];
  /** What a reader must know to trust the figures. */
  notes: string[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** Why the periods cannot be compared, if they cannot. */
  unknown?: string;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface NAT {
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  holders: Holder[];
  /** What a reader must know to trust the figures. */
  notes: string[];
  /** probable means that an event of the one holder is missing. */
  outcome: "held" | "probable" | "several" | "none" | "unknown";
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The outcome in a sentence. */
  summary: string;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface Part {
  bps: number;
  /** The name of an AS, protocol, port or exporter, or the names of TCP flags. */
  name?: string;
  /** As a filter takes it. Empty if unknown. */
  value: string;
}

export interface Peering {
  candidates: Candidate[];
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  /** What a reader must know to trust the figures. */
  notes: string[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** All traffic on the links, both ways, in bit/s. Null if the range has no data. */
  total: number | null;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface Place {
  /** The first AS of such a route. */
  dst_peer_as: number;
  exporter: string;
  exporter_name: string;
  /** Selects the link, for down too. Empty if it is no link. */
  filter: string;
  /** The place in words. */
  label: string;
  /** That of a route whose link is not known. */
  next_hop: string;
  /** 0 if it is no known link. */
  out_if: number;
  out_if_name: string;
  out_if_provider: string;
  site: string;
}

export interface RPKIImpact {
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  /** What a reader must know to trust the figures. */
  notes: string[];
  rows: ImpactRow[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** All traffic. The empty state has no route, or no RPKI data. */
  states: StateRate[];
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** Absent if it is unknown. */
  total?: Impact;
  /** Why the impact is unknown, if it is. */
  unknown?: string;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface RouteviewAnswer {
  address: string;
  at: string;
  /** Every route, the winners first. */
  candidates: RouteviewCandidate[];
  /** The one that was asked about. */
  exporter?: string;
  /** What tied the exporter to that router. */
  match?: string;
  notes: string[];
  /** That exporter's own. */
  router?: string;
  /** That exporter's. */
  site?: string;
  /** The route that flows get, for each router and table that has one. */
  winners: RouteviewWinner[];
}

export interface RouteviewCandidate {
  as_path: number[];
  chosen: boolean;
  /** The routers and tables whose winner it is, in words. */
  chosen_for: string[];
  communities: string[];
  family: string;
  large_communities: string[];
  local_pref: number;
  med: number;
  next_hop?: string;
  origin_as: number;
  path_id: number;
  peer_addr?: string;
  peer_as: number;
  prefix: string;
  rd: string;
  reason: string;
  rejected: boolean;
  rib: string;
  route_targets: string[];
  router?: string;
  router_name: string;
  /** Its RPKI state, as in dst_rpki. Empty with no RPKI data. */
  rpki: "" | "valid" | "not_found" | "invalid" | "invalid_covered";
  /** When its router's BMP session ended, if it has. The router may have changed the route since. */
  session_ended?: string;
  since: string;
  site: string;
  stale: boolean;
  /** The VRPs that cover its prefix, such as 192.0.2.0/23-24 AS64500. */
  vrps: string[];
}

export interface RouteviewWinner {
  /** The table's distinguisher. Empty for the global table. */
  rd: string;
  route: RouteviewCandidate;
  /** Absent for the exporters that match no router. */
  router?: string;
  router_name: string;
  site: string;
  /** The table's name, if it is a VRF that has one. */
  vrf: string;
}

export interface Sankey {
  columns: SankeyColumn[];
  /** How the traffic was counted. */
  count: "entering" | "in" | "out" | "leaving" | "all";
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  /** How much of the range has data. The total's average is over this time. */
  known_seconds: number;
  /** What a reader must know to trust the figures. */
  notes: string[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** The rate of all the traffic selected. Each column's nodes add up to it. */
  total: number | null;
  unit: Unit;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface SankeyColumn {
  /** To the next column. */
  links: SankeyLink[];
  name: string;
  /** Each has all the traffic with its value, whatever the other columns hold. */
  nodes: Share[];
}

export interface SankeyLink {
  avg: number | null;
  /** The place of a node in this column, from 0. */
  from: number;
  /** The place of one in the next. */
  to: number;
}

export interface SavedviewList {
  /** Whether you can keep a view private, which needs a login of your own. */
  has_private: boolean;
  notes: string[];
  views: SavedviewView[];
}

export interface SavedviewPanel {
  title: string;
  /** Of the Explore page. With no from, the panel has the dashboard's time range. */
  url: string;
}

export interface SavedviewView {
  changed?: string;
  /** Whether it is from the config. */
  declared: boolean;
  id: string;
  kind: "view" | "dashboard";
  may_change: boolean;
  name: string;
  /** Whether you did. */
  own: boolean;
  /** Who made it. Empty if they had no name. */
  owner: string;
  /** A dashboard's graphs. */
  panels: SavedviewPanel[];
  /** Whether all operators see it or, if it is a tenant's, all of that tenant's users. */
  shared: boolean;
  /** Relative to the console. A dashboard's holds its time range and other settings. */
  url: string;
  /** It rises with each change. */
  version: number;
}

export interface Series {
  by: string[];
  /** If the filter selects only links: what their interface counters show in each bucket, from samples of five minutes. */
  counters?: (number | null)[];
  /** With compare: the earlier period. */
  earlier?: Earlier;
  forward: Graph;
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  /** The months in a bucket, if it is of months. */
  months?: number;
  /** What a reader must know to trust the figures. */
  notes: string[];
  /** With compare: the same rows, for the earlier period and in its buckets. */
  previous?: Graph;
  /** The figure by which the rows were chosen and ordered. */
  rank: "avg" | "max" | "last" | "p95";
  /** With both: the same rows, for traffic going the other way. */
  reverse?: Graph;
  /** The same for the reverse direction. */
  reverse_counters?: (number | null)[];
  /** How much of each bucket the range covers. */
  seconds: number[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The seconds in a bucket. A day has more or fewer when the clocks change, and a month stands here as 30 days. */
  step: number;
  /** The tables that the figures came from. */
  tables: string[];
  /** When each bucket starts, in Unix seconds. The first may start before the range. */
  times: number[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  unit: Unit;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface Share {
  /** Over the time that has data. */
  avg: number | null;
  /** A filter that selects this group. */
  filter: string;
  /** One value for each column grouped by. Empty for the rest, and for a total. */
  key: Cell[];
  /** True for the rest: all groups below the top ones, as one. */
  other: boolean;
}

export interface Shift {
  /** The largest, by destination. */
  ases: Part[];
  bps: number;
  from: Place;
  prefixes: Part[];
  to: Place;
}

export interface Span {
  /** The character after the last. */
  end: number;
  /** In characters from 0. */
  start: number;
}

export interface Spoofed {
  /** On average over the range. */
  bps: number;
  bytes: number;
  connectivity: string;
  /** Those of them that the router says it dropped. */
  dropped_packets: number;
  exporter: string;
  exporter_name: string;
  /** A filter that selects the port. */
  filter: string;
  first: string;
  in_if: number;
  in_if_name: string;
  last: string;
  packets: number;
  pps: number;
  provider: string;
  /** uncovered: not within the customer's routes or networks. own: ours, from outside. reserved: not for use on the Internet. unverified: from a customer of whom no route or network is known. */
  reason: "uncovered" | "own" | "reserved" | "unverified";
  site: string;
  /** How many sources were sampled. Large counts are estimates. */
  source_count: number;
  /** The ten with the most packets. */
  sources: string[];
}

export interface Spoofing {
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  /** What a reader must know to trust the figures. */
  notes: string[];
  rows: Spoofed[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** Why nothing could be checked, if nothing could. */
  unknown?: string;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface StateRate {
  bps: number;
  state: "" | "valid" | "not_found" | "invalid" | "invalid_covered";
}

export interface StatusDrop {
  advice: string;
  count: number;
  reason: string;
  stage: string;
}

export interface StatusExporter {
  address: string;
  awaiting_rate?: number;
  clock_skew_ns: number;
  datagrams: number;
  dropped_samples?: number;
  flows: number;
  held: number;
  implausible?: number;
  imported?: boolean;
  last_seen: string;
  malformed: number;
  missed: number;
  name: string;
  naming?: StatusNaming;
  protocol: string;
  router?: string;
  sampling_rate: number;
  sampling_source: string;
  site: string;
  templates: number;
}

export interface StatusHealth {
  /** Kafka, ClickHouse, both or neither. */
  down: StatusProblem[];
}

export interface StatusLink {
  from: string;
  to: string;
}

export interface StatusNaming {
  description?: string;
  first_unclassified?: string;
  first_unnamed?: number;
  interfaces: number;
  unclassified: number;
  unnamed: number;
}

export interface StatusNode {
  last_seen: string;
  name: string;
  role: string;
  site: string;
}

export interface StatusOverview {
  drops: StatusDrop[];
  exporters: StatusExporter[];
  links: StatusLink[];
  nodes: StatusNode[];
  partitions: StatusPartition[];
  problems: StatusProblem[];
  routers: StatusRouter[];
  /** The problems, with those that many exporters or routers share as one. */
  summary: StatusProblem[];
  /** The lists that are empty or short only because they could not be read. */
  unknown: StatusUnknown[];
}

export interface StatusPartition {
  lag: number;
  node: string;
  partition: number;
}

export interface StatusProblem {
  advice: string;
  subject: string;
  what: string;
}

export interface StatusRouter {
  address: string;
  last_seen: string;
  name: string;
  peers: number;
  routes: number;
  since: string;
  site: string;
  skipped: number;
  state: string;
}

export interface StatusUnknown {
  list: "nodes" | "exporters" | "routers" | "partitions" | "drops" | "links";
  reason: string;
}

export interface Top {
  by: string[];
  /** How the traffic was counted. */
  count: "entering" | "in" | "out" | "leaving" | "all";
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  /** How much of the range has data. The total's average is over this time. */
  known_seconds: number;
  /** What a reader must know to trust the figures. */
  notes: string[];
  /** The figure by which the rows were chosen and ordered. */
  rank: "avg" | "max" | "last" | "p95";
  rows: TopRow[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The seconds in a bucket, unless that figure is the average. */
  step?: number;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** The rate of all the traffic selected. */
  total: number | null;
  unit: Unit;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface TopRow {
  /** Over the time that has data. */
  avg: number | null;
  /** A filter that selects this group. */
  filter: string;
  /** One value for each column grouped by. Empty for the rest, and for a total. */
  key: Cell[];
  /** True for the rest: all groups below the top ones, as one. */
  other: boolean;
  /** The maximum, latest value or 95th percentile, if that is what ranks the rows. */
  ranked?: number | null;
}

export type Unit = "bits" | "frame_bits" | "wire_bits" | "packets" | "flows" | "in_percent" | "out_percent";

export interface Unsampled {
  direction: "ingress" | "egress";
  /** Its name, or its address if it has none. */
  exporter: string;
  /** Its name, or its index if it has none. */
  interface: string;
}

export interface Way {
  as_path: number[];
  /** Its name, or its address if it has none. */
  exporter: string;
  exporter_address: string;
  /** Its name, or its index if it has none. */
  interface: string;
  /** That of most of its traffic. Empty if unknown. */
  next_hop: string;
  /** The prefix that lost most on the old way, or gained most on the new. */
  prefix: string;
  provider: string;
  site: string;
}

export interface WhatIf {
  /** How many were tried. */
  failures: number;
  /** The start of the range that was read. It is rounded where only rollups are left. */
  from: string;
  links: LinkLoad[];
  /** What a reader must know to trust the figures. */
  notes: string[];
  /** The time whose routes were used. */
  routes_at: string;
  /** Empty where no failure is named. */
  shifts: Shift[];
  /** The statements, with their values written in. Empty for a tenant. */
  sql: string;
  /** The tables that the figures came from. */
  tables: string[];
  /** Its end, which is excluded. It is at most the end of the present second. */
  to: string;
  /** What loses its way out, and what arrives by the links that are down. With several failures, their sum. */
  touched_bps: number;
  /** That part by cause. Traffic with several counts for the first. */
  uncertain: Doubt[];
  /** The part of that which is uncertain, from 0 to 1. */
  uncertain_share: number;
  /** The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do. */
  unsampled?: Unsampled[];
}

export interface WorstCase {
  /** The same as a filter. */
  down: string;
  /** What is down. Empty if no failure adds to the link. */
  failure: string;
  /** The trend of each day's busiest hour, on the wire. Unknown with less than a week of history. */
  growth_bps_per_day: number | null;
  kind: "" | "link" | "router" | "provider";
  /** The day on which that trend reaches the chosen load. The range's last day if it has, and empty if it is unknown or more than ten years away. */
  load_date: string;
  /** The first day on which a single failure in the busiest hour would make it do so. */
  worst_load_date: string;
}
