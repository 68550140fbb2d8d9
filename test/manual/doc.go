// Package manual tests the documentation: every link leads somewhere, and the
// commands and configs of the guide work as they are written.
package manual
