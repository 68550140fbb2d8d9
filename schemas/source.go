package schemas

import "strings"

// RouterSource says where a router's routes come from, which decides the flows
// that they serve and how long they last.
type RouterSource uint8

// The sources of routes.
const (
	// SourceLive is a router's session with a collector.
	SourceLive RouterSource = iota
	// SourceMRT is all imported MRT files, as one table that serves every flow.
	SourceMRT
	// SourceCapture is a session from an imported capture. It serves only
	// imported flows, so that an old capture of a live router harms none of its own.
	SourceCapture
)

// ImportSuffix ends the site of a router from an imported capture. No real site
// can have a slash in its name.
const ImportSuffix = "/import"

// MRTRouter holds the routes of MRT files.
var MRTRouter RouterID

// Source returns where the router's routes come from.
func (id RouterID) Source() RouterSource {
	switch {
	case id == MRTRouter:
		return SourceMRT
	case strings.HasSuffix(id.Site, ImportSuffix):
		return SourceCapture
	}
	return SourceLive
}

// Label names the router in logs and metrics.
func (id RouterID) Label() string {
	if id.Source() == SourceMRT {
		return "mrt"
	}
	return id.Addr.String()
}

// HasSessions reports whether the source's routes come in sessions, which have
// views of each peer and end. Otherwise they stay until they are replaced.
func (s RouterSource) HasSessions() bool { return s != SourceMRT }
