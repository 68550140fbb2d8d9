// Package senders feeds Weir from Debian's FRR, BIRD, gobgpd, softflowd and pmacct.
package senders
