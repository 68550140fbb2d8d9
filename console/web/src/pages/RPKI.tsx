import { useQuery } from "../api";
import { count, moment, percent, period } from "../format";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Filter } from "../parts/Filter";
import { Choice, Limit, type Options } from "../parts/fields";
import { Headline } from "../parts/Headline";
import { Link } from "../parts/Link";
import { Range } from "../parts/Range";
import { RPKIState } from "../parts/rpki";
import { Source } from "../parts/Source";
import { type Field, Table } from "../parts/Table";
import { Rate, Value } from "../parts/values";
import type { Impact, ImpactRow, InvalidPrefix, RPKIImpact } from "../types";
import { both, href, type Params } from "../view";
import { zone } from "../zone";

const groupings: Options = [
  ["customer,as", "Customer and AS"],
  ["customer", "Customer"],
  ["as", "AS"],
  ["as,prefix", "Prefix"],
];

const effects: [name: keyof Impact, title: string, hint: string][] = [
  ["lost_bps", "Lost", "To destinations that no other route covers"],
  ["moved_bps", "Moved", "To destinations that another route covers"],
  ["unanswered_bps", "Unanswered", "From sources to which no reply could go"],
];

const causes: Record<InvalidPrefix["cause"], string> = {
  origin: "Its ROAs name another AS",
  length: "It is longer than its ROA allows",
  as0: "Its ROAs allow no AS",
  as_set: "Its path ends in an AS_SET",
};

function impactFields(params: Params): Field<ImpactRow>[] {
  const by = (params.by ?? "").toLowerCase().split(/[\s,]+/);
  const explore = (r: ImpactRow) => {
    const sent = r.lost_bps + r.moved_bps >= r.unanswered_bps;
    const invalid = sent ? "dst_rpki in (invalid, invalid_covered)" : "src_rpki = invalid";
    const filter = both(params.filter, `${invalid} and ${sent ? "dst" : "src"}_as = ${r.as.value}`);
    return href("explore", { from: params.from, to: params.to, filter, by: sent ? "dst_prefix" : "src_prefix" });
  };
  const keys: Record<string, Field<ImpactRow>> = {
    customer: { title: "Customer", cell: (r) => <Value cell={{ value: r.customer }} /> },
    as: {
      title: "Origin AS",
      hint: "Of the invalid route",
      cell: (r) => (
        <Link to={explore(r)}>
          <Value cell={r.as} />
        </Link>
      ),
    },
    prefix: {
      title: "Prefix",
      cell: (r) => <Link to={href("routes", { address: r.prefix, at: params.to })}>{r.prefix}</Link>,
    },
  };
  return [
    ...by.flatMap((name) => keys[name] ?? []),
    ...effects.map(([name, title, hint]): Field<ImpactRow> => {
      return { title, hint, kind: "number", cell: (r) => (r[name] > 0 ? <Rate value={r[name]} /> : "–") };
    }),
  ];
}

function Totals({ answer, total }: { answer: RPKIImpact; total: Impact }) {
  const all = answer.states.reduce((sum, s) => sum + s.bps, 0);
  return (
    <>
      <div class="figures">
        {effects.map(([name, title, hint]) => (
          <Headline key={name} id={name} title={title} hint={hint} value={<Rate value={total[name]} />}>
            {percent(total[name], all)} of all traffic
          </Headline>
        ))}
      </div>
      <p class="caption" id="states">
        Lost traffic has no other route, moved traffic has one, and unanswered traffic comes from sources that replies
        could not reach. All traffic, by its destination:{" "}
        {answer.states.map((s) => (
          <span key={s.state}>
            <RPKIState state={s.state} /> {percent(s.bps, all)}{" "}
          </span>
        ))}
      </p>
    </>
  );
}

const prefixFields = (at: string | undefined): Field<InvalidPrefix>[] => [
  { title: "Prefix", cell: (r) => <Link to={href("routes", { address: r.prefix, at })}>{r.prefix}</Link> },
  { title: "Origin AS", cell: (r) => <Value cell={r.origin_as} /> },
  { title: "Whose", cell: (r) => (r.owner === "own" ? <Value cell={{ value: "ours", name: r.name }} /> : r.name) },
  {
    title: "State",
    cell: (r) => (
      <>
        <RPKIState state={r.rpki} /> {r.rejected && <span class="badge bad">rejected</span>}
      </>
    ),
  },
  { title: "Why", cell: (r) => causes[r.cause] },
  { title: "VRPs that cover it", kind: "prose", cell: (r) => <span class="mono">{r.vrps.join(", ")}</span> },
  { title: "Routers", kind: "prose", cell: (r) => r.routers.join(", ") },
];

export function RPKIPage({ params: given }: { params: Params }) {
  const { to, filter } = given;
  const params = { from: given.from ?? "24h", to, filter, by: given.by ?? "customer,as", limit: given.limit ?? "20" };
  const impact = useQuery("rpki-impact", params);
  const prefixes = useQuery("rpki-prefixes", { at: to });
  return (
    <>
      <div class="controls">
        <Range params={params} shown={impact.data} />
        <Choice name="by" label="Group by" params={params} options={groupings} />
        <Limit params={params} />
        <Filter value={filter} failure={impact.failure} />
      </div>
      <Card
        id="impact"
        title="If you dropped invalid routes"
        aside={impact.data && period(impact.data.from, impact.data.to)}
      >
        <Notes notes={impact.data?.notes} />
        <Loaded query={impact}>
          {(answer) =>
            answer.total ? (
              <>
                <Totals answer={answer} total={answer.total} />
                {answer.rows.length > 0 && <Table fields={impactFields(params)} rows={answer.rows} clickable />}
                {answer.total.moved_bps + answer.total.lost_bps > 0 && (
                  <p class="caption">
                    <Link to={href("whatif", { from: params.from, to, drop_invalid: "true" })}>
                      Show each link's load without those routes
                    </Link>
                  </p>
                )}
              </>
            ) : (
              <Empty title="Unknown">{answer.unknown}</Empty>
            )
          }
        </Loaded>
        {impact.data && <Source answer={impact.data} endpoint="rpki-impact" params={params} />}
      </Card>
      <Card
        id="invalid"
        title="Your own and your customers' invalid prefixes"
        aside={prefixes.data && `as of ${moment(prefixes.data.from)} ${zone()}`}
      >
        <Notes notes={prefixes.data?.notes} />
        <Loaded query={prefixes}>
          {(answer) =>
            answer.rows.length > 0 ? (
              <Table fields={prefixFields(to)} rows={answer.rows} clickable />
            ) : (
              <Empty title={answer.unknown ? "Unknown" : "None is invalid"}>
                {answer.unknown ?? `${count(answer.checked)} were checked.`}
              </Empty>
            )
          }
        </Loaded>
        {prefixes.data && (
          <Source answer={prefixes.data} endpoint="rpki-prefixes" params={{}} pin={{ at: prefixes.data.from }} />
        )}
      </Card>
    </>
  );
}
