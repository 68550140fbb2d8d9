// Package migrate imports stored flows into the real binary, and has it forward datagrams.
package migrate
