import { useQuery } from "../api";
import { AttackChart } from "../charts/AttackChart";
import { moment, percent } from "../format";
import { around, kindText, lasted } from "../parts/attacks";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Choice, type Options } from "../parts/fields";
import { Headline } from "../parts/Headline";
import { Link } from "../parts/Link";
import { ActionTable, announces, BlockForm, Mode, RuleTable } from "../parts/mitigation";
import { Bar, Rate } from "../parts/values";
import type { AttackAttack, AttackviewDetail } from "../types";
import { href, type Params } from "../view";
import { zone } from "../zone";

const units: Options = [
  ["", "Bits"],
  ["packets", "Packets"],
];

const endReasons: Record<string, string> = {
  normal: "It lasted so long that it became the baseline.",
  merged: "An attack on a prefix around it took over.",
  unprotected: "Its target is no longer protected.",
};

function Shares({ id, title, rows }: { id: string; title: string; rows: [label: string, share: number][] }) {
  if (rows.length === 0) return null;
  return (
    <Card id={id} title={title} aside="of packets">
      <ol class="ranking shares">
        {rows.map(([label, share]) => (
          <li key={label}>
            <span class="label">{label}</span>
            <span class="muted">{percent(share, 1)}</span>
            <Bar part={share} whole={1} />
          </li>
        ))}
      </ol>
    </Card>
  );
}

function Explanation({ attack }: { attack: AttackAttack }) {
  const ports = (list: AttackAttack["source_ports"]) => list.map((p): [string, number] => [`${p.port}`, p.share]);
  return (
    <div class="explanation">
      <Shares
        id="links"
        title="Entry links"
        rows={attack.links.map((l) => [
          `${l.exporter_name ?? l.exporter} ${l.in_if_name ?? `#${l.in_if}`} ${l.provider ?? ""}`,
          l.share,
        ])}
      />
      <Shares
        id="ases"
        title="Source ASes"
        rows={attack.source_ases.map((s) => [s.as ? `AS${s.as} ${s.name ?? ""}` : "unknown", s.share])}
      />
      <Shares id="source-ports" title="Source ports" rows={ports(attack.source_ports)} />
      <Shares id="destination-ports" title="Destination ports" rows={ports(attack.destination_ports)} />
      <Shares id="sizes" title="Packet sizes" rows={attack.packet_sizes.map((s) => [`${s.from}–${s.to} B`, s.share])} />
    </div>
  );
}

function Figures({ attack }: { attack: AttackAttack }) {
  const active = attack.state === "active";
  return (
    <div class="figures">
      <Headline
        card
        title={attack.direction === "outbound" ? "Outbound from" : "Target"}
        value={<span class="target">{attack.target}</span>}
      >
        {attack.customer ?? attack.network}
      </Headline>
      <Headline
        card
        title={active ? "Under way for" : "Lasted"}
        value={<span class={active ? "bad" : undefined}>{lasted(attack)}</span>}
      >
        from {moment(attack.start)} {zone()}
      </Headline>
      <Headline card title="Peak" value={<Rate value={attack.peak_bps} />}>
        {active && (
          <>
            now <Rate value={attack.bps} />
            {attack.dropped_bps > 0 && `, of which routers drop ${percent(attack.dropped_bps, attack.bps)}`}
          </>
        )}
      </Headline>
      <Headline card title="Peak packets" value={<Rate value={attack.peak_pps} unit="packets" />}>
        {active && (
          <>
            now <Rate value={attack.pps} unit="packets" />
          </>
        )}
      </Headline>
    </div>
  );
}

function Detail({ detail, params }: { detail: AttackviewDetail; params: Params }) {
  const { attack, filter, mode, rules, actions } = detail;
  const unit = params.unit === "packets" ? "packets" : "bits";
  const explore = { filter, unit, ...around(attack, 120) };
  const notes = [
    attack.late && `It was found late, at ${moment(attack.detected)} ${zone()}, in a backlog or an import.`,
    endReasons[attack.end_reason ?? ""],
    attack.prefixes && `It is spread over ${attack.prefixes.join(", ")}.`,
  ].filter((note) => typeof note === "string");
  return (
    <div class="stack">
      <Figures attack={attack} />
      <Card
        id="attack"
        title={kindText(attack)}
        aside={
          <span class="exports">
            <Link to={href("explore", { ...explore, by: "proto,src_port" })}>Explore</Link>
            <Link to={href("explore", { ...explore, chart: "flows" })}>See the flows</Link>
          </span>
        }
      >
        <Notes notes={notes} />
        {attack.graph.bps.length > 0 ? <AttackChart attack={attack} unit={unit} /> : <Empty title="No graph yet" />}
      </Card>
      <Card id="rules" title="Rules" aside={<Mode mode={mode} />}>
        {rules.length > 0 ? (
          <RuleTable rules={rules} mode={mode} />
        ) : (
          <p class="caption">There is none. Weir proposes a rule only for an attack that it sees as it happens.</p>
        )}
        {announces(mode) && attack.state === "active" && attack.direction !== "outbound" && (
          <BlockForm target={attack.target} />
        )}
      </Card>
      <Explanation attack={attack} />
      {actions.length > 0 && (
        <Card id="actions" title="Who did what">
          <ActionTable actions={actions} />
        </Card>
      )}
    </div>
  );
}

export function AttackPage({ params }: { params: Params }) {
  const query = useQuery("attacks/show", { id: params.id });
  return (
    <>
      <div class="controls">
        <Choice name="unit" label="Graph" params={params} options={units} />
        <span class="back">
          <Link to={href("attacks")}>All attacks</Link>
        </span>
      </div>
      <Loaded query={query}>{(detail) => <Detail detail={detail} params={params} />}</Loaded>
    </>
  );
}
