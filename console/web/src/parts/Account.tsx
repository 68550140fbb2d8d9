import { useUser, viewAs, viewedTenant } from "../user";

/** Says who is signed in, and lets those who may choose a tenant's view. */
export function Account() {
  const user = useUser();
  const viewed = viewedTenant();
  const mayChoose = !!viewed || user.may_view.length > (user.role === "tenant" ? 1 : 0);
  if (!mayChoose) return user.name ? <span class="account">{user.name}</span> : null;
  return (
    <label class="account">
      View as{" "}
      <select id="view-as" value={viewed ?? ""} onChange={(event) => viewAs(event.currentTarget.value)}>
        <option value="">{user.name}</option>
        {user.may_view.map((tenant) => (
          <option key={tenant}>{tenant}</option>
        ))}
      </select>
    </label>
  );
}

/** Stands where an admin would have a button. A tenant sees nothing. */
export function NeedsAdmin({ to }: { to: string }) {
  if (useUser().role !== "reader") return null;
  return (
    <span class="muted">
      <a href="./sign-in">Sign in as an admin</a> to {to}.
    </span>
  );
}
