// Package takeover tests what a worker inherits from the one before it.
package takeover
