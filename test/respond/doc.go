// Package respond tests what follows from an attack, with the real binary:
// notifications, alerts, rules, and the commands and endpoints for them.
package respond
