// The button that saves the present page as a view, or as a dashboard's panel.

import { useLayoutEffect, useState } from "preact/hooks";
import { useQuery } from "../api";
import { linkTo, save, useChanges } from "../saved";
import type { SavedviewList } from "../types";
import { useUser } from "../user";
import { go, href, type Params } from "../view";
import { Check, Dialog, Name } from "./Dialog";

interface Props {
  page: string;
  params: Params;
}

interface SharingProps {
  mayChoose: boolean;
  shared: boolean;
  onChange: (shared: boolean) => void;
}

export function Sharing({ mayChoose, shared, onChange }: SharingProps) {
  const { tenant } = useUser();
  if (!mayChoose) {
    return <p class="caption">You have no login of your own here, so every operator can see and change it.</p>;
  }
  const label = tenant ? `Share with all users of ${tenant}` : "Share with all operators";
  return <Check name="shared" label={label} value={shared} onChange={onChange} />;
}

/** The places to save to, besides a dashboard's id. */
const asView = "view";
const asDashboard = "dashboard";

function SaveDialog({ page, params, onClose }: Props & { onClose: () => void }) {
  const { data, failure } = useQuery("views", {});
  const list: SavedviewList = data ?? { views: [], has_private: true, notes: [] };
  const changes = useChanges();
  const [name, setName] = useState("");
  const [place, setPlace] = useState(asView);
  const [dashboardName, setDashboardName] = useState("");
  const [sharing, setSharing] = useState<boolean>();
  const [ownRange, setOwnRange] = useState(false);
  const dashboards = list.views.filter((v) => v.kind === "dashboard" && v.may_change);
  const dashboard = dashboards.find((d) => d.id === place);
  const isNamed = (other: string) => other.toLowerCase() === name.trim().toLowerCase();
  const replacedPanel = dashboard?.panels.find((p) => isNamed(p.title));
  const replaced = place === asView ? list.views.find((v) => v.kind === "view" && v.own && isNamed(v.name)) : undefined;
  const shared = sharing ?? replaced?.shared ?? !list.has_private;
  const submit = () => {
    if (place === asView) {
      const saving = save({ ...replaced, name, shared, url: href(page, params) });
      return changes.make(saving, (saved) => go(href("views", { saved: saved.id })));
    }
    // These are the dashboard's to set, for all its panels.
    const { from = "6h", to, refresh, tz, ...rest } = params;
    const panel = {
      title: name,
      url: href(page, ownRange ? { ...rest, from, to, tz: tz ?? "UTC" } : { ...rest, tz: undefined }),
    };
    const target = dashboard ?? {
      name: dashboardName,
      shared,
      url: href("views", { from, to, refresh, tz }),
      panels: [],
    };
    const panels = replacedPanel
      ? target.panels.map((p) => (p === replacedPanel ? panel : p))
      : [...target.panels, panel];
    return changes.make(save({ ...target, kind: "dashboard", panels }), (saved) => go(linkTo(saved)));
  };
  return (
    <Dialog
      title="Save this view"
      action={replaced || replacedPanel ? "Replace" : "Save"}
      changes={{ ...changes, busy: changes.busy || !data, problem: changes.problem ?? failure?.message }}
      onSubmit={submit}
      onClose={onClose}
    >
      <Name name="name" label="Name" value={name} onChange={setName} />
      {page === "explore" && (
        <label class="field">
          <span>Save as</span>
          <select name="place" value={place} onChange={(e) => setPlace(e.currentTarget.value)}>
            <option value={asView}>A view of its own</option>
            <option value={asDashboard}>A panel of a new dashboard</option>
            {dashboards.map((d) => (
              <option key={d.id} value={d.id}>
                A panel of {d.name}
              </option>
            ))}
          </select>
        </label>
      )}
      {place === asDashboard && (
        <Name name="dashboard" label="The dashboard's name" value={dashboardName} onChange={setDashboardName} />
      )}
      {dashboard ? (
        <Check name="own-range" label="Keep this time range" value={ownRange} onChange={setOwnRange} />
      ) : (
        <Sharing mayChoose={list.has_private} shared={shared} onChange={setSharing} />
      )}
      {replaced && <p class="note">This replaces the view “{replaced.name}”.</p>}
      {replacedPanel && <p class="note">This replaces the panel “{replacedPanel.title}”.</p>}
    </Dialog>
  );
}

export function SaveView({ page, params }: Props) {
  const [open, setOpen] = useState(false);
  useLayoutEffect(() => setOpen(false), [page]); // saving leads to the Saved page
  return (
    <>
      <button type="button" id="save-view" class="quiet" disabled={page === "views"} onClick={() => setOpen(true)}>
        Save
      </button>
      {open && <SaveDialog page={page} params={params} onClose={() => setOpen(false)} />}
    </>
  );
}
