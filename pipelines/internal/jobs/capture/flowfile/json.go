package flowfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// noFlows is what nfdump prints between the brackets if it has nothing else.
const noFlows = "No matching flows"

var errLongObject = fmt.Errorf("the record is longer than %d KiB, or lacks its closing brace", bufferSize>>10)

// objectScanner reads flat JSON objects, in arrays or one after another.
// encoding/json would refuse what nfdump really prints: a line of prose for an
// empty list, hashes without quotes, and in some versions a comma too many.
type objectScanner struct {
	in      *bufio.Reader
	line    int // of the last thing read
	inArray bool
}

// next visits the members of the next object, without their quotes. After the last it returns io.EOF.
func (s *objectScanner) next(visit func(key, value []byte) error) error {
	if err := s.skipToObject(); err != nil {
		return err
	}
	object, err := s.peekObject()
	if err != nil {
		return err
	}
	for b := object[1:]; ; {
		var key, value []byte
		if b = s.skip(b, ','); b[0] == '}' {
			break
		} else if b[0] != '"' {
			return fmt.Errorf("found %s where a name in quotes belongs", excerpt(b))
		}
		key, b = splitValue(b)
		if b = s.skip(b, ' '); b[0] != ':' {
			return fmt.Errorf("no colon follows %q", key)
		}
		value, b = splitValue(s.skip(b[1:], ' '))
		if err := visit(key, value); err != nil {
			return err
		}
		s.line += bytes.Count(value, []byte{'\n'})
	}
	_, err = s.in.Discard(len(object))
	return err
}

func (s *objectScanner) skipToObject() error {
	for {
		c, err := s.in.ReadByte()
		switch {
		case err == io.EOF && !s.inArray:
			return io.EOF
		case err != nil:
			return cutOff(err)
		case c == '\n':
			s.line++
		case c == '[' && s.inArray:
			return errors.New("a list begins within another, which is cut off")
		case c == '[', c == ']':
			s.inArray = c == '['
		case c > ' ' && c != ',':
			_ = s.in.UnreadByte() // it has just been read
			if c == '{' {
				return nil
			}
			if text, _ := s.in.Peek(40); !bytes.HasPrefix(text, []byte(noFlows)) {
				return fmt.Errorf("found %s where a flow belongs; this is not all from nfdump -o json", excerpt(text))
			}
			_, _ = s.in.Discard(len(noFlows)) // it has been peeked at
		}
	}
}

// peekObject returns the object that comes next, with its braces.
func (s *objectScanner) peekObject() ([]byte, error) {
	for size := max(s.in.Buffered(), 1); ; size = min(2*size+1024, s.in.Size()) {
		b, err := s.in.Peek(size)
		if n := nestedLen(b); n > 0 {
			return b[:n], nil
		} else if err != nil {
			return nil, cutOff(err)
		} else if size == s.in.Size() {
			return nil, errLongObject
		}
	}
}

// skip passes over white space and one other character. The object's closing brace stops it.
func (s *objectScanner) skip(b []byte, other byte) []byte {
	for len(b) > 1 && (b[0] <= ' ' || b[0] == other) {
		if b[0] == '\n' {
			s.line++
		}
		b = b[1:]
	}
	return b
}

// splitValue takes a value off b. It leaves at least the last byte, which closes the object.
func splitValue(b []byte) (value, rest []byte) {
	inner := b[:len(b)-1]
	switch b[0] {
	case '"':
		if n := stringLen(inner); n > 0 {
			return b[1 : n-1], b[n:]
		}
	case '{', '[':
		if n := nestedLen(inner); n > 0 {
			return b[:n], b[n:]
		}
	}
	n := 0
	for n < len(inner) && b[n] > ' ' && b[n] != ',' {
		n++
	}
	return b[:n], b[n:]
}

// stringLen returns the length of the string that starts b, with its quotes, or 0 if it does not end.
func stringLen(b []byte) int {
	for i := 1; i < len(b); i++ {
		switch b[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
	}
	return 0
}

// nestedLen is like stringLen for an object or an array.
func nestedLen(b []byte) int {
	for i, depth := 0, 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			n := stringLen(b[i:])
			if n == 0 {
				return 0
			}
			i += n - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}

func excerpt(b []byte) string {
	b, _, _ = bytes.Cut(b[:min(len(b), 40)], []byte{'\n'})
	return fmt.Sprintf("%q", b)
}
