// Package codec reads and writes the fields that the overlay's messages are made of.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrMalformed marks bytes that are not a valid message.
var ErrMalformed = errors.New("malformed message")

// AppendUint appends an unsigned varint.
func AppendUint[T ~int | ~uint64 | ~uint8](b []byte, v T) []byte {
	return binary.AppendUvarint(b, uint64(v))
}

// AppendBool appends 0 or 1.
func AppendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// AppendText appends a length and that many bytes.
func AppendText[T ~string | ~[]byte](b []byte, text T) []byte {
	return append(AppendUint(b, len(text)), text...)
}

// AppendList appends a count and that many texts.
func AppendList(b []byte, list []string) []byte {
	b = AppendUint(b, len(list))
	for _, text := range list {
		b = AppendText(b, text)
	}
	return b
}

// Reader takes fields off a message. It remembers the first failure, and
// returns zero values from then on.
type Reader struct {
	rest []byte
	err  error
}

// NewReader reads b. What it returns as bytes aliases b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Fail records what is wrong, unless something already is.
func (r *Reader) Fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
	}
	r.rest = nil
}

// Uint reads an unsigned varint. It must be in its shortest form, so that
// writing a message again never changes its size.
func (r *Reader) Uint(field string) uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 || n > 1 && r.rest[n-1] == 0 {
		r.Fail("%s is cut off or not a number", field)
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// UpTo reads a number that may not exceed limit.
func (r *Reader) UpTo(field string, limit int) int {
	v := r.Uint(field)
	if v > uint64(limit) {
		r.Fail("%s is %d, above %d", field, v, limit)
		return 0
	}
	return int(v)
}

// Bool reads 0 or 1.
func (r *Reader) Bool(field string) bool { return r.UpTo(field, 1) == 1 }

// Count reads the length of a list whose items take at least a byte each.
func (r *Reader) Count(field string, limit int) int {
	n := r.UpTo(field, limit)
	if n > len(r.rest) {
		r.Fail("%s claims %d of %d bytes", field, n, len(r.rest))
		return 0
	}
	return n
}

// Bytes reads a length and that many bytes.
func (r *Reader) Bytes(field string, limit int) []byte {
	n := r.Count(field, limit)
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Text is like Bytes, and makes a copy.
func (r *Reader) Text(field string, limit int) string { return string(r.Bytes(field, limit)) }

// List reads at most count texts, each of at most size bytes.
func (r *Reader) List(field string, count, size int) []string {
	var list []string
	for range r.Count(field, count) {
		list = append(list, r.Text(field, size))
	}
	return list
}

// Rest takes all that is left.
func (r *Reader) Rest() []byte {
	b := r.rest
	r.rest = nil
	return b
}

// Len is the number of bytes left, and 0 after a failure.
func (r *Reader) Len() int { return len(r.rest) }

// Close returns the first failure. Bytes left over are one.
func (r *Reader) Close() error {
	if len(r.rest) > 0 {
		r.Fail("%d bytes follow the last field", len(r.rest))
	}
	return r.err
}
