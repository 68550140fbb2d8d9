// Package senders feeds Weir from Debian's gobgpd, softflowd and pmacct.
package senders
