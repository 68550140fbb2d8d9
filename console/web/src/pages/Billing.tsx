import { useEffect, useState } from "preact/hooks";
import { apiURL, post, type Query, useQuery } from "../api";
import { billed, billPeriod, coverage, error, money, ratio } from "../billFormat";
import { count, countOf, rate } from "../format";
import { NeedsAdmin } from "../parts/Account";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Text } from "../parts/fields";
import { Link } from "../parts/Link";
import { State, Statement } from "../parts/Statement";
import { type Field, Table } from "../parts/Table";
import type { Bill, Closing } from "../types";
import { useUser } from "../user";
import { change, href, type Params } from "../view";
import "../styles/billing.css";

/** The page has its own names for a range and a zone, since the navigation brings those of other pages along. */
function question({ account, month, start, end, zone }: Params): Params {
  return { account, tz: zone, ...(start ? { from: start, to: end } : { month }) };
}

function months(): string[] {
  const now = new Date();
  const first = (back: number) => new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back));
  return Array.from({ length: 60 }, (_, back) => first(back).toISOString().slice(0, 7));
}

function Month({ params }: { params: Params }) {
  const value = params.start ? "range" : (params.month ?? "");
  const listed = [...new Set([...months(), params.month ?? ""])].filter(Boolean);
  return (
    <label class="field">
      <span>Period</span>
      <select
        name="month"
        value={value}
        onChange={(e) => change({ month: e.currentTarget.value, start: undefined, end: undefined })}
      >
        <option value="">Running</option>
        {params.start && <option value="range">Your own</option>}
        {listed.map((month) => (
          <option key={month}>{month}</option>
        ))}
      </select>
    </label>
  );
}

function fields(params: Params, periods: boolean): Field<Bill>[] {
  const figure = (title: string, text: (bill: Bill) => string, hint?: string): Field<Bill> => ({
    title,
    hint,
    kind: "number",
    cell: (bill) => (bill.problem ? "" : text(bill)),
  });
  return [
    { title: "Account", cell: (b) => <Link to={href("billing", { ...params, account: b.account })}>{b.account}</Link> },
    ...(periods ? [{ title: "Period", kind: "prose" as const, cell: billPeriod }] : []),
    figure("95th in", (b) => rate(b.in_p95_bps, "bits"), "What entered our network"),
    figure("95th out", (b) => rate(b.out_p95_bps, "bits")),
    figure("Billed", billed),
    figure("Amount", (b) => money(b.amount, b)),
    figure("Coverage", (b) => coverage(b.coverage), "The share of samples that are not missing"),
    figure("To counters", (b) => ratio(b.counter_ratio), "Bytes in flows over bytes in interface counters"),
    figure("Error", (b) => error(b.sampling_error), "From packet sampling, at most"),
    {
      title: "State",
      cell: (b) => (
        <>
          <State bill={b} />{" "}
          <span class="muted">
            {b.current && `today ${b.amount === null ? billed(b.current) : money(b.current.amount, b)}`}
            {b.bursts_left !== null && `${countOf(b.bursts_left, "burst")} left`}
          </span>
        </>
      ),
    },
  ];
}

function Close({ bills, asked }: { bills: Bill[]; asked: Params }) {
  const [outcome, setOutcome] = useState<Query<Closing>>();
  const [confirming, setConfirming] = useState(false);
  useEffect(() => {
    setOutcome(undefined);
    setConfirming(false);
  }, [JSON.stringify(asked)]);
  const admin = useUser().role === "admin";
  const open = bills.filter((b) => b.state === "open" && !b.problem).length;
  const which = open === 1 ? "this bill" : `${count(open)} bills`;
  const close = async () => {
    setConfirming(false);
    setOutcome({ loading: true });
    setOutcome(await post("bill/close", asked));
  };
  return (
    <div class="closing">
      <Notes notes={outcome?.failure ? [outcome.failure.message] : outcome?.data?.refused} />
      {open > 0 && !admin && <NeedsAdmin to="close bills" />}
      {open > 0 && admin && !confirming && (
        <button type="button" id="close" disabled={outcome?.loading} onClick={() => setConfirming(true)}>
          Close {which}
        </button>
      )}
      {confirming && (
        <>
          A closed bill can never be changed.{" "}
          <button type="button" id="confirm" onClick={close}>
            Close {which} for ever
          </button>{" "}
          <button type="button" class="quiet" onClick={() => setConfirming(false)}>
            Cancel
          </button>
        </>
      )}
    </div>
  );
}

function List({ bills, notes, params }: { bills: Bill[]; notes: string[]; params: Params }) {
  if (bills.length === 0) return <Empty title="No bills for this period">{notes.join(" ")}</Empty>;
  const periods = new Set(bills.map(billPeriod));
  return (
    <>
      {periods.size === 1 && <p class="caption">{[...periods]}</p>}
      <Notes
        notes={[...notes, ...bills.filter((b) => b.problem).map((b) => `${b.account}: ${b.problem}`)].slice(0, 10)}
      />
      <Table fields={fields(params, periods.size > 1)} rows={bills} clickable />
    </>
  );
}

export function BillingPage({ params }: { params: Params }) {
  const asked = question(params);
  const query = useQuery("bill", { ...asked, samples: params.account && "true" });
  const one = params.account ? query.data?.bills.find((b) => b.series) : undefined;
  return (
    <>
      <div class="controls">
        <Month params={params} />
        <Text name="start" label="Or from" params={params} placeholder="2026-11-15" />
        <Text name="end" label="To" params={params} placeholder="now" />
        <Text name="zone" label="Time zone" params={params} placeholder="each account's own" />
      </div>
      <Card
        id="bills"
        title={one?.account ?? params.account ?? "Bills"}
        aside={
          one && (
            <>
              {billPeriod(one)} <State bill={one} />
            </>
          )
        }
      >
        <Loaded query={query}>
          {({ bills, notes }) => (
            <>
              {one ? <Statement bill={one} /> : <List bills={bills} notes={notes} params={params} />}
              <footer class="source">
                <Close bills={bills} asked={asked} />
                <span class="exports">
                  {one && <Link to={href("billing", { ...params, account: undefined })}>All accounts</Link>}
                  {one && <a href={apiURL("bill", { ...asked, samples: "true", format: "csv" })}>Export the samples</a>}
                  <a href={apiURL("bill", { ...asked, format: "csv" })}>Export CSV</a>
                  <a href={apiURL("bill", asked)}>JSON</a>
                  <button type="button" onClick={() => print()}>
                    Print
                  </button>
                </span>
              </footer>
            </>
          )}
        </Loaded>
      </Card>
    </>
  );
}
