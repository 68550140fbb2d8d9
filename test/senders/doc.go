// Package senders feeds Weir from Debian's FRR, gobgpd, softflowd and pmacct.
package senders
