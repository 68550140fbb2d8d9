// Package enrich runs weir with a config that gives flows their context.
package enrich
