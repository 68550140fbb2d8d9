import { useQuery } from "../api";
import { countOf, type Figure, percent, period, rate } from "../format";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Filter } from "../parts/Filter";
import { Choice, type Options, Toggle } from "../parts/fields";
import { Link } from "../parts/Link";
import { Range } from "../parts/Range";
import { Source } from "../parts/Source";
import { type Field, Table } from "../parts/Table";
import { Bar, Rate, Value } from "../parts/values";
import type { Doubt, LinkLoad, Part, Place, Shift, WhatIf } from "../types";
import { href, type Params } from "../view";
import "../styles/whatif.css";

const multipaths: Options = [
  ["", "Assume it is on"],
  ["on", "On"],
  ["same-as", "Within one AS"],
  ["off", "Off"],
];
const failures: Options = [
  ["link,router", "Links and routers"],
  ["link", "Links"],
  ["link,router,provider", "Links, routers and providers"],
];
const loads: Options = ["50", "60", "70", "80", "90", "100"].map((n) => [n, `${n}%`]);

const outcomes: Record<LinkLoad["outcome"], string> = {
  up: "",
  overflow: "overflows",
  down: "down",
  unreachable: "lost",
  unknown_link: "interface unknown",
  unknown: "depends on the IGP",
};
const nowhere: Record<string, string> = { unreachable: "No route left", unknown: "No route that Weir can see" };

function failing(down: string, params: Params): string {
  return href("whatif", { ...params, down });
}

function PlaceName({ place, params }: { place: Place; params: Params }) {
  if (!place.filter) return <>{nowhere[place.label] ?? place.label}</>;
  return (
    <>
      <Link to={failing(place.filter, params)} title="Take this link down">
        {place.label}
      </Link>{" "}
      <span class="muted">{place.out_if_provider}</span>
    </>
  );
}

function Outcome({ link }: { link: LinkLoad }) {
  const text = link.outcome === "unknown" && !link.filter ? "" : outcomes[link.outcome];
  return text ? <span class={`badge outcome-${link.outcome}`}>{text}</span> : null;
}

/** A link's speed as a track, with what stays on it, and what it gains or loses. */
function Gauge({ link }: { link: LinkLoad }) {
  const { before_percent: before, after_percent } = link;
  if (before === null) return null;
  const after = after_percent ?? before;
  const width = (from: number, to: number) => ({ width: `${Math.max(0, Math.min(100, to) - Math.min(100, from))}%` });
  return (
    <span class={`gauge outcome-${link.outcome}`} title={`${percent(before, 100)} before`}>
      <span class="stays" style={width(0, Math.min(before, after))} />
      <span
        class={after > before ? "gains" : "loses"}
        style={width(Math.min(before, after), Math.max(before, after))}
      />
    </span>
  );
}

function growth(perDay: Figure): string {
  return perDay === null ? "unknown" : `${perDay < 0 ? "−" : "+"}${rate(Math.abs(perDay), "bits")}`;
}

function linkFields(answer: WhatIf, params: Params): Field<LinkLoad>[] {
  const worst = answer.links.some((l) => l.worst);
  const ofLink = (cell: Field<LinkLoad>["cell"]): Field<LinkLoad>["cell"] => {
    return (l, i) => (l.filter ? cell(l, i) : null);
  };
  const fields: Field<LinkLoad>[] = [
    {
      title: "Link",
      kind: worst ? "prose" : undefined,
      cell: (l) => (
        <>
          <PlaceName place={l} params={params} /> <Outcome link={l} />
        </>
      ),
    },
    { title: "Before", kind: "number", cell: ofLink((l) => <Rate value={l.before_bps} />) },
    { title: worst ? "At worst" : "After", kind: "number", cell: (l) => <Rate value={l.after_bps} /> },
    { title: "Speed", kind: "number", cell: ofLink((l) => <Rate value={l.speed_bps} />) },
    {
      title: "Load",
      kind: "number",
      hint: "Of its speed, on the wire",
      cell: ofLink((l) => percent(l.after_percent, 100)),
    },
    { title: "Of its speed", kind: "wide", cell: (l) => <Gauge link={l} /> },
  ];
  if (!worst) {
    return [
      ...fields,
      { title: "Uncertain", kind: "number", cell: (l) => l.uncertain_bps > 0 && <Rate value={l.uncertain_bps} /> },
    ];
  }
  const date = (day: string | undefined) => (day && day <= answer.to.slice(0, 10) ? "already" : day || "–");
  return [
    ...fields,
    {
      title: "If this is down",
      kind: "prose",
      cell: (l) => l.worst?.down && <Link to={failing(l.worst.down, params)}>{l.worst.failure}</Link>,
    },
    {
      title: "Growth a day",
      kind: "number",
      hint: "The trend of each day's busiest hour",
      cell: ofLink((l) => growth(l.worst?.growth_bps_per_day ?? null)),
    },
    { title: `${params.load ?? 80}% on`, hint: "With nothing down", cell: ofLink((l) => date(l.worst?.load_date)) },
    {
      title: "With a failure",
      hint: "The same, with the worst single failure",
      cell: ofLink((l) => date(l.worst?.worst_load_date)),
    },
  ];
}

function Parts({ parts }: { parts: Part[] }) {
  return (
    <ul class="parts">
      {parts.map((part) => (
        <li key={part.value}>
          <span>
            <Value cell={part} />
          </span>
          <Rate value={part.bps} />
        </li>
      ))}
    </ul>
  );
}

function shiftFields(params: Params): Field<Shift>[] {
  return [
    { title: "From", cell: (s) => <PlaceName place={s.from} params={params} /> },
    { title: "To", cell: (s) => <PlaceName place={s.to} params={params} /> },
    { title: "Moves", kind: "number", cell: (s) => <Rate value={s.bps} /> },
    { title: "Largest ASes", cell: (s) => <Parts parts={s.ases} /> },
    { title: "Largest prefixes", cell: (s) => <Parts parts={s.prefixes} /> },
  ];
}

const doubtFields: Field<Doubt>[] = [
  { title: "Uncertain because", kind: "prose", cell: (d) => d.because },
  { title: "Traffic", kind: "number", cell: (d) => <Rate value={d.bps} /> },
  { title: "Share", kind: "number", cell: (d) => percent(d.share, 1) },
  { title: "Of what is touched", kind: "wide", cell: (d) => <Bar part={d.share} whole={1} /> },
];

function Verdict({ answer }: { answer: WhatIf }) {
  const overflows = answer.links.filter((l) => l.outcome === "overflow").length;
  const lost = answer.links.find((l) => l.outcome === "unreachable")?.after_bps;
  const unsure = answer.links.some((l) => l.after_percent === null && l.after_bps !== 0 && l.outcome !== "unreachable");
  const none = unsure ? "No link whose load and speed are known would overflow" : "No link would overflow";
  return (
    <p class={overflows > 0 || lost ? "forecast outcome-overflow" : "forecast"}>
      {overflows === 0 ? none : `${countOf(overflows, "link")} would overflow`}
      {lost ? `${overflows === 0 ? ", but" : ", and"} ${rate(lost, "bits")} would have no route.` : "."}
    </p>
  );
}

export function WhatIfPage({ params: given }: { params: Params }) {
  const { from = "1h", to, down, drop_invalid, peak, multipath, limit = "5" } = given;
  const params = { from, to, down, drop_invalid, peak, multipath, limit, failures: given.failures, load: given.load };
  const whatIf = useQuery("whatif", params);
  const { data } = whatIf;
  const one = down || drop_invalid === "true";
  const exports = one ? { "Export the links": {}, "Export the prefixes": { by: "prefix", limit: "1000" } } : undefined;
  return (
    <>
      <div class="controls">
        <Range params={params} shown={peak ? undefined : data} />
        <Choice name="multipath" label="BGP multipath" params={params} options={multipaths} />
        {!one && (
          <Choice
            name="failures"
            label="Failures"
            params={{ failures: params.failures ?? "link,router" }}
            options={failures}
          />
        )}
        {!one && <Choice name="load" label="Date of the load" params={{ load: params.load ?? "80" }} options={loads} />}
        <div class="toggles">
          <Toggle name="peak" label="At its peak" params={params} />
          <Toggle name="drop_invalid" label="Drop RPKI-invalid routes" params={params} />
        </div>
        <Filter name="down" label="Down" example="out_if_provider = acme" value={down} failure={whatIf.failure} />
      </div>
      <Card
        id="loads"
        title={one ? `Outbound load after the ${down ? "failure" : "change"}` : "Each link's worst single failure"}
        aside={data && period(data.from, data.to)}
      >
        <Notes notes={data?.notes} />
        <Loaded query={whatIf}>
          {(answer) =>
            answer.links.length > 0 ? (
              <>
                <Verdict answer={answer} />
                <Table
                  fields={linkFields(answer, params)}
                  rows={answer.links}
                  rowClass={(l) => (l.outcome === "down" ? "dim" : undefined)}
                />
              </>
            ) : (
              <Empty title="No traffic in this time range">Widen the range, or look at the System page.</Empty>
            )
          }
        </Loaded>
        {data && <Source answer={data} endpoint="whatif" params={{ ...params, peak: undefined }} exports={exports} />}
      </Card>
      {data && data.shifts.length > 0 && (
        <Card id="shifts" title="What moves">
          <Loaded query={whatIf}>{(answer) => <Table fields={shiftFields(params)} rows={answer.shifts} />}</Loaded>
        </Card>
      )}
      {data && data.links.length > 0 && (
        <Card id="uncertain" title="What Weir cannot know">
          <Loaded query={whatIf}>
            {(answer) => (
              <>
                <p class="caption">
                  {answer.failures === 1 ? "The failure touches" : `${answer.failures} single failures touch`}{" "}
                  <Rate value={answer.touched_bps} />, of which {percent(answer.uncertain_share, 1)} is uncertain. Weir
                  sees neither the IGP, nor where inbound traffic would move.
                </p>
                {answer.uncertain.length > 0 && <Table fields={doubtFields} rows={answer.uncertain} />}
              </>
            )}
          </Loaded>
        </Card>
      )}
    </>
  );
}
