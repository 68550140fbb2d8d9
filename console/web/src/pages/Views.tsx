import { useQuery } from "../api";
import { moment } from "../format";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Link } from "../parts/Link";
import { type Field, Table } from "../parts/Table";
import { Audience, ViewActions } from "../parts/ViewActions";
import { linkTo, pageOf, paramsOf, type Saved } from "../saved";
import type { SavedviewList } from "../types";
import { href, type Params } from "../view";
import { zoned } from "../zone";
import { Dashboard } from "./Dashboard";

function summary({ kind, url, panels }: Saved): string {
  if (kind === "dashboard") return panels.map((p) => p.title).join(" · ");
  const page = pageOf(url) || "overview";
  return [page, ...Object.entries(paramsOf(url)).map(([name, value]) => `${name}: ${value}`)].join(" · ");
}

function Listed({ list, kind, saved }: { list: SavedviewList; kind: Saved["kind"]; saved?: string }) {
  const rows = list.views.filter((v) => v.kind === kind);
  if (rows.length === 0) {
    return (
      <Empty title={`No ${kind}s yet`}>
        {kind === "view" ? (
          "Press Save, at the top of any other page, to keep what it shows."
        ) : (
          <>
            Make a graph in <Link to={href("explore")}>Explore</Link>, press Save, and choose a new dashboard.
          </>
        )}
      </Empty>
    );
  }
  const fields: Field<Saved>[] = [
    { title: "Name", kind: "prose", cell: (v) => <Link to={linkTo(v)}>{v.name}</Link> },
    { title: "Shows", cell: (v) => <div class="label muted summary">{summary(v)}</div> },
    { title: "Who sees it", cell: (v) => <Audience view={v} /> },
    { title: zoned("Changed"), cell: (v) => v.changed && moment(v.changed).slice(0, 16) },
    { title: "", cell: (v) => <ViewActions key={v.id} view={v} hasPrivate={list.has_private} /> },
  ];
  return <Table fields={fields} rows={rows} rowClass={(v) => (v.id === saved ? "just-saved" : undefined)} />;
}

/** The list of what is saved or, with an id, one dashboard. */
export function ViewsPage({ params }: { params: Params }) {
  const query = useQuery("views", params.id ? undefined : {});
  if (params.id) return <Dashboard key={params.id} params={params} />;
  return (
    <>
      <Notes notes={query.data?.notes} />
      <Card id="dashboards" title="Dashboards">
        <Loaded query={query}>{(list) => <Listed list={list} kind="dashboard" />}</Loaded>
      </Card>
      <Card id="views" title="Views">
        <Loaded query={query}>{(list) => <Listed list={list} kind="view" saved={params.saved} />}</Loaded>
      </Card>
    </>
  );
}
