// Package access tests who reaches what, on the real binary.
package access
