import { billed, coverage, error, money, ratio } from "../billFormat";
import { BillChart } from "../charts/BillChart";
import { count, countOf, type Figure, localTime, rate, volume } from "../format";
import type { Bill, BillingFigures } from "../types";
import { Empty, Notes } from "./Card";
import { Headline } from "./Headline";
import { type Field, Table } from "./Table";

const methods: Record<string, string> = {
  max: "The larger of the two directions' 95th percentiles",
  max_sample: "The 95th percentile of the larger direction in each sample",
  sum: "The 95th percentile of in plus out",
  in: "The 95th percentile of what entered our network",
  out: "The 95th percentile of what left our network",
  volume: "The volume of both directions",
  volume_in: "The volume that entered our network",
  volume_out: "The volume that left our network",
};

const sources: Record<string, string> = {
  flows: "flows",
  counters: "interface counters",
  fill: "flows, or interface counters where those are missing",
};

const byVolume = (bill: Bill) => bill.terms.method.startsWith("volume");

export function State({ bill }: { bill: Bill }) {
  if (bill.problem) return <span class="badge bad">no figures</span>;
  if (bill.current) return <span class="badge bad">closed, data changed</span>;
  return <span class={`badge ${bill.state === "closed" ? "good" : "muted"}`}>{bill.state}</span>;
}

const exactly = (value: Figure, unit: string) => (value === null ? "unknown" : `${count(value)} ${unit}`);

/** The terms and the figures, each as a name and its value. */
function facts(bill: Bill): [string, string][] {
  const { terms } = bill;
  const per = `${terms.currency} per ${byVolume(bill) ? "GB" : "Mbit/s"}`;
  const dropped = byVolume(bill) ? "" : `, of which the highest ${count(Math.floor(bill.samples / 20))} are free`;
  const all: [string, string | false][] = [
    ["Method", methods[terms.method] ?? terms.method],
    ["Measured", `${terms.layer === "ip" ? "IP packets" : "Ethernet frames"}, from ${sources[terms.source]}`],
    ["Filter", terms.filter],
    ["Interfaces", bill.interfaces.join(", ")],
    ["Commit", bill.commit !== null && (byVolume(bill) ? volume : rate)(bill.commit, "bits")],
    ["Price", terms.price && `${terms.price} ${per}`],
    ["Overage price", terms.overage_price && `${terms.overage_price} ${per}`],
    ["95th percentile", `${exactly(bill.in_p95_bps, "bit/s")} in, ${exactly(bill.out_p95_bps, "bit/s")} out`],
    ["Volume", `${exactly(bill.in_bytes, "B")} in, ${exactly(bill.out_bytes, "B")} out`],
    ["Samples", `${count(bill.samples)} of 5 minutes${dropped}`],
    ["Ratio to counters", ratio(bill.counter_ratio)],
    [
      "Sampling error",
      bill.sampling_error === null ? "unknown" : `at most ${error(bill.sampling_error)}, 19 times in 20`,
    ],
    ["Closed", !!bill.closed_at && `${localTime(bill.closed_at, terms.time_zone)} by ${bill.closed_by}`],
  ];
  return all.filter((fact): fact is [string, string] => !!fact[1]);
}

function Changes({ bill, current }: { bill: Bill; current: BillingFigures }) {
  const fields: Field<BillingFigures>[] = [
    { title: "Figures", cell: (_, i) => (i === 0 ? "As closed" : "On today's data") },
    {
      title: "Billed",
      kind: "number",
      cell: (f) => (byVolume(bill) ? exactly(f.billed_bytes, "B") : exactly(f.billed_bps, "bit/s")),
    },
    { title: "Bytes in", kind: "number", cell: (f) => exactly(f.in_bytes, "B") },
    { title: "Bytes out", kind: "number", cell: (f) => exactly(f.out_bytes, "B") },
    { title: "Missing samples", kind: "number", cell: (f) => count(f.missing_samples) },
    { title: "Amount", kind: "number", cell: (f) => money(f.amount, bill) },
    { title: "Difference", kind: "number", cell: (_, i) => i > 0 && money(bill.difference?.amount ?? null, bill) },
  ];
  return <Table fields={fields} rows={[bill, current]} />;
}

/** One bill, as it is shown and printed. */
export function Statement({ bill }: { bill: Bill }) {
  if (bill.problem) return <Empty title="This bill has no figures">{bill.problem}</Empty>;
  const soFar = bill.state === "running" ? " so far" : "";
  return (
    <div class="statement">
      <div class="figures">
        <Headline title={`Billed${soFar}`} value={billed(bill)}>
          {byVolume(bill) ? exactly(bill.billed_bytes, "B") : exactly(bill.billed_bps, "bit/s")}
        </Headline>
        <Headline title={`Amount${soFar}`} value={money(bill.amount, bill)}>
          {bill.amount === null && "No price is set"}
        </Headline>
        <Headline title="Coverage" value={coverage(bill.coverage)}>
          {countOf(bill.missing_samples, "sample")} missing
        </Headline>
        {bill.bursts_left === null ? (
          <Headline title="Ratio to counters" value={ratio(bill.counter_ratio)}>
            Sampling error {error(bill.sampling_error)}
          </Headline>
        ) : (
          <Headline title="Free bursts left" value={count(bill.bursts_left)}>
            Samples above {bill.commit ? "the commit" : "the figure so far"}
          </Headline>
        )}
      </div>
      <Notes notes={bill.notes} />
      {bill.current && <Changes bill={bill} current={bill.current} />}
      {bill.series && <BillChart bill={bill} series={bill.series} />}
      <dl>
        {facts(bill).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}
