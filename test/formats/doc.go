// Package formats opens what each release has stored.
//
// Each folder of testdata is one deployment of two sites, frozen in mid-work. It
// is never written again. A release that changes a format adds a folder, with
//
//	go test ./test/formats -run Freeze -freeze NAME
//
// which needs Debian's snmpd. docs/reference/formats.md lists the formats.
package formats
