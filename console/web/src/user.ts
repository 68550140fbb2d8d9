import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { AccessUser } from "./types";

export const CurrentUser = createContext<AccessUser>({ name: "", role: "reader", may_view: [] });

/** Who is signed in. The server checks every request; a page asks only so that it offers what will work. */
export function useUser(): AccessUser {
  return useContext(CurrentUser);
}

/** The tenant whose view this tab has chosen, if any. */
export function viewedTenant(): string | undefined {
  return sessionStorage.getItem("tenant") || undefined;
}

export function viewAs(tenant: string): void {
  sessionStorage.setItem("tenant", tenant);
  location.reload();
}
