import { type FunctionComponent, render } from "preact";
import { useEffect } from "preact/hooks";
import { Refreshes, useQuery } from "./api";
import { RefreshInterval, useRefreshes } from "./autoRefresh";
import { AttacksPage } from "./pages/Attacks";
import { BillingPage } from "./pages/Billing";
import { Explore } from "./pages/Explore";
import { InterfacesPage } from "./pages/Interfaces";
import { MovedPage } from "./pages/Moved";
import { NatPage } from "./pages/Nat";
import { Overview } from "./pages/Overview";
import { PeeringPage } from "./pages/Peering";
import { RoutesPage } from "./pages/Routes";
import { RPKIPage } from "./pages/RPKI";
import { SpoofingPage } from "./pages/Spoofing";
import { SystemPage } from "./pages/System";
import { TenantOverview } from "./pages/TenantOverview";
import { ViewsPage } from "./pages/Views";
import { WhatIfPage } from "./pages/WhatIf";
import { Account } from "./parts/Account";
import { Link } from "./parts/Link";
import { Outages } from "./parts/Outages";
import { SaveView } from "./parts/SaveView";
import { CurrentTheme, useTheme } from "./theme";
import { CurrentUser, useUser, viewAs, viewedTenant } from "./user";
import { href, type Params, useView } from "./view";
import "./styles/base.css";
import "./styles/status.css";
import "./styles/controls.css";
import "./styles/content.css";
import "./styles/explore.css";
import "./styles/interfaces.css";
import "./styles/attacks.css";
import "./styles/views.css";

interface Page {
  path: string;
  title: string;
  Body: FunctionComponent<{ params: Params }>;
  /** Whether it refreshes by itself, where the URL does not say. */
  live?: boolean;
  /** Whether tenants have it. */
  tenants?: boolean;
}

const home: Page = { path: "", title: "Overview", Body: Overview, live: true };
const tenantHome: Page = { ...home, Body: TenantOverview };
const pages: Page[] = [
  home,
  { path: "explore", title: "Explore", Body: Explore, tenants: true },
  { path: "views", title: "Saved", Body: ViewsPage, tenants: true },
  { path: "interfaces", title: "Interfaces", Body: InterfacesPage },
  { path: "attacks", title: "Attacks", Body: AttacksPage, tenants: true },
  { path: "routes", title: "Routes", Body: RoutesPage },
  { path: "moved", title: "What moved", Body: MovedPage },
  { path: "peering", title: "Peering", Body: PeeringPage },
  { path: "whatif", title: "What if", Body: WhatIfPage },
  { path: "rpki", title: "RPKI", Body: RPKIPage },
  { path: "spoofing", title: "Spoofing", Body: SpoofingPage },
  { path: "billing", title: "Billing", Body: BillingPage, tenants: true },
  { path: "nat", title: "NAT", Body: NatPage },
  { path: "system", title: "System", Body: SystemPage, live: true },
];

function App() {
  const view = useView();
  const user = useUser();
  const offered = user.role === "tenant" ? [tenantHome, ...pages.filter((p) => p.tenants)] : pages;
  const page = offered.find((p) => p.path === view.page) ?? offered[0] ?? home;
  const [theme, toggleTheme] = useTheme();
  const interval = view.params.refresh ?? (page.live && !view.params.to ? "30s" : "off");
  const refreshes = useRefreshes(interval);
  useEffect(() => {
    document.title = `${page.title} · Weir`;
  }, [page]);
  return (
    <CurrentTheme.Provider value={theme}>
      <button type="button" class="skip" onClick={() => document.querySelector("main")?.focus()}>
        Skip to content
      </button>
      <header class="masthead">
        <span class="brand">
          <img src="icon.svg" alt="" width="24" height="24" /> Weir
        </span>
        <nav aria-label="Pages">
          {offered.map((p) => (
            <Link key={p.path} to={href(p.path, { from: view.params.from, to: view.params.to })} current={p === page}>
              {p.title}
            </Link>
          ))}
        </nav>
        <Account />
        <SaveView page={page.path} params={view.params} />
        <button type="button" id="theme" class="quiet" onClick={toggleTheme}>
          {theme === "dark" ? "Light" : "Dark"} theme
        </button>
      </header>
      <main tabIndex={-1}>
        <h1 class="hidden">{page.title}</h1>
        {user.role !== "tenant" && <Outages />}
        <Refreshes.Provider value={refreshes}>
          <RefreshInterval.Provider value={interval}>
            <page.Body params={view.params} />
          </RefreshInterval.Provider>
        </Refreshes.Provider>
      </main>
    </CurrentTheme.Provider>
  );
}

function SignedIn() {
  const { data, loading } = useQuery("user", {});
  const user = useUser();
  if (loading && !data) return null;
  if (!data && viewedTenant()) viewAs(""); // that tenant is gone, or someone else has signed in
  return (
    <CurrentUser.Provider value={data ?? user}>
      <App />
    </CurrentUser.Provider>
  );
}

const remembered = localStorage.getItem("tz");
if (remembered && !location.search) history.replaceState(null, "", `?${new URLSearchParams({ tz: remembered })}`);

render(<SignedIn />, document.getElementById("app") ?? document.body);
