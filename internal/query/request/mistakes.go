package request

// Fail records a mistake in a parameter, for a question that another package reads.
func (r *Request) Fail(name, format string, args ...any) { r.fail(name, format, args...) }

// Check records an error, if there is one, likewise.
func (r *Request) Check(name string, err error) { r.check(name, err) }

// Boolean reads a parameter that is false if absent, likewise.
func (r *Request) Boolean(name string) bool { return r.boolean(name) }
