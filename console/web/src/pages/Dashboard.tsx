import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { useQuery } from "../api";
import { SankeyChart } from "../charts/Sankey";
import { SeriesChart } from "../charts/SeriesChart";
import { isBlank, useExploration } from "../exploration";
import { groupText, period } from "../format";
import { Card, Empty, Loaded, Notes, Nothing } from "../parts/Card";
import { Problem } from "../parts/Dialog";
import { Flows } from "../parts/Flows";
import { narrowed, Shares } from "../parts/groups";
import { Link } from "../parts/Link";
import { NeedsSampling } from "../parts/NeedsSampling";
import { Range } from "../parts/Range";
import { Audience, ViewActions } from "../parts/ViewActions";
import { Rate, Swatch } from "../parts/values";
import { linkTo, paramsOf, type Saved, save, useChanges } from "../saved";
import { colour } from "../theme";
import type { Answer, Sankey, SavedviewPanel, Series } from "../types";
import { go, href, type Params } from "../view";

function SeriesPanel({ series, params }: { series: Series; params: Params }) {
  const { forward, reverse, unit } = series;
  if (isBlank(series)) return <Nothing total={forward.total.avg} />;
  const hasOneScale = params.chart !== "percent" && params.chart !== "grid";
  return (
    <>
      <SeriesChart series={series} params={params} size="short" />
      <p class="legend">
        {forward.rows.map((row, i) => (
          <span key={row.filter}>
            <Swatch colour={colour(i, row)} />
            <Link to={row.filter ? narrowed(params, row) : href("explore", params)}>{groupText(row)}</Link>{" "}
            <Rate value={row.avg} unit={unit} />
          </span>
        ))}
      </p>
      <p class="legend">
        Figures are averages
        {reverse && `, of traffic ${forward.direction}. Below the axis is traffic ${reverse.direction}`}.
        {series.earlier &&
          params.chart !== "percent" &&
          ` The dashed line is ${period(series.earlier.from, series.earlier.to)}.`}
        {(series.counters ?? series.reverse_counters) && hasOneScale && " The solid line is the interface counters."}
      </p>
    </>
  );
}

function SankeyPanel({ sankey, params }: { sankey: Sankey; params: Params }) {
  const { columns, total, unit } = sankey;
  if (!total || !columns[0]) return <Nothing total={total} />;
  if (columns.length === 1) return <Shares column={columns[0]} total={total} unit={unit} params={params} />;
  return <SankeyChart sankey={sankey} params={params} />;
}

interface PanelProps {
  id: string;
  title: string;
  params: Params;
  onAnswer?: (answer: Answer | undefined) => void;
  children: ComponentChildren;
}

function Panel({ id, title, params: given, onAnswer, children }: PanelProps) {
  const { params, endpoint, by, series, sankey, flows, answer } = useExploration(given);
  useEffect(() => onAnswer?.(answer), [answer, onAnswer]);
  const open = (
    <Link to={href("explore", given)} title="Open in Explore">
      {answer ? period(answer.from, answer.to) : "Explore"} ›
    </Link>
  );
  return (
    <Card id={id} title={title} aside={open}>
      {children}
      <Notes notes={answer?.notes} />
      <NeedsSampling answer={answer} />
      {endpoint === "series" && (
        <Loaded query={series}>{(data) => <SeriesPanel series={data} params={params} />}</Loaded>
      )}
      {endpoint === "sankey" &&
        (by.length > 0 ? (
          <Loaded query={sankey}>{(data) => <SankeyPanel sankey={data} params={params} />}</Loaded>
        ) : (
          <Empty title="A Sankey diagram needs columns to group by" />
        ))}
      {endpoint === "flows" && <Loaded query={flows}>{(data) => <Flows flows={data} params={params} />}</Loaded>}
    </Card>
  );
}

interface EditorProps {
  panels: SavedviewPanel[];
  index: number;
  onChange: (panels: SavedviewPanel[]) => void;
}

function PanelEditor({ panels, index, onChange }: EditorProps) {
  const others = panels.filter((_, i) => i !== index);
  const at = (i: number, change: Partial<SavedviewPanel> = {}) => [
    ...others.slice(0, i),
    ...panels.slice(index, index + 1).map((panel) => ({ ...panel, ...change })),
    ...others.slice(i),
  ];
  return (
    <div class="actions editor">
      <input
        type="text"
        aria-label="Title"
        value={panels[index]?.title}
        maxLength={100}
        onInput={(e) => onChange(at(index, { title: e.currentTarget.value }))}
      />
      <button type="button" value="earlier" disabled={index === 0} onClick={() => onChange(at(index - 1))}>
        ‹ Move
      </button>
      <button type="button" value="later" disabled={index === others.length} onClick={() => onChange(at(index + 1))}>
        Move ›
      </button>
      <button type="button" value="remove" onClick={() => onChange(others)}>
        Remove
      </button>
    </div>
  );
}

interface BoardProps {
  saved: Saved;
  hasPrivate: boolean;
  params: Params;
}

function Board({ saved, hasPrivate, params: { id, ...chosen } }: BoardProps) {
  const [draft, setDraft] = useState<Saved>();
  const [shown, setShown] = useState<Answer>();
  const changes = useChanges();
  const { panels } = draft ?? saved;
  // A range that the user chooses holds for every panel. The saved one holds for those that have none.
  const usual = paramsOf(saved.url);
  const isChosen = !!(chosen.from || chosen.to);
  const range = { from: chosen.from ?? usual.from ?? "6h", to: (isChosen ? chosen : usual).to };
  const follows = (panel: SavedviewPanel) => isChosen || !paramsOf(panel.url).from;
  const store = () =>
    changes.make(save({ ...draft, url: href("views", { ...chosen, ...range }) }), (stored) => {
      setDraft(undefined);
      go(linkTo(stored));
    });
  return (
    <div class="stack">
      <div class="controls dashboard">
        <h2 id="dashboard-name">
          {saved.name} <Audience view={saved} />
        </h2>
        <Range params={{ ...chosen, ...range }} shown={shown} />
        <div class="actions">
          {draft ? (
            <>
              <button type="button" onClick={() => setDraft(undefined)}>
                Cancel
              </button>
              <button type="button" id="store" class="primary" disabled={changes.busy} onClick={store}>
                Save panels and time range
              </button>
            </>
          ) : (
            <>
              {saved.may_change && (
                <button type="button" id="edit" class="quiet" onClick={() => setDraft(saved)}>
                  Edit
                </button>
              )}
              <ViewActions
                view={saved}
                hasPrivate={hasPrivate}
                onCopied={(copy) => go(linkTo(copy))}
                onDeleted={() => go(href("views"))}
              />
            </>
          )}
        </div>
      </div>
      {draft && <Problem changes={changes} />}
      <div class="panels">
        {panels.map((panel, i) => (
          <Panel
            key={`${panel.url} ${panels.slice(0, i).filter((p) => p.url === panel.url).length}`}
            id={`panel-${i}`}
            title={panel.title}
            params={{ tz: chosen.tz, ...paramsOf(panel.url), ...(follows(panel) && { ...range, tz: chosen.tz }) }}
            onAnswer={i === panels.findIndex(follows) ? setShown : undefined}
          >
            {draft && <PanelEditor panels={panels} index={i} onChange={(p) => setDraft({ ...draft, panels: p })} />}
          </Panel>
        ))}
      </div>
      {(draft || panels.length === 0) && (
        <p class="caption">
          To add a panel, make its graph in <Link to={href("explore", range)}>Explore</Link> and press Save. To change
          one, save over it under the same name.
        </p>
      )}
    </div>
  );
}

export function Dashboard({ params }: { params: Params }) {
  const query = useQuery("views", { id: params.id });
  // A refresh of the dashboard itself need not dim its panels, which show their own.
  return (
    <Loaded query={{ ...query, loading: query.loading && !query.data }}>
      {({ views: [saved], has_private }) =>
        saved?.kind === "dashboard" ? (
          <Board saved={saved} hasPrivate={has_private} params={params} />
        ) : (
          saved && <Link to={saved.url}>{saved.name}</Link>
        )
      }
    </Loaded>
  );
}
