package output

import (
	"fmt"
	"maps"
	"math"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/segmentio/encoding/json"
)

// Number is a number in decimal digits, for one too wide or exact for Go's own types.
type Number string

// plain reduces a value to nil, bool, Number, string, time.Time, []any or map[string]any.
func plain(v any) any {
	if r := reflect.ValueOf(v); r.Kind() == reflect.Pointer && !r.IsNil() {
		switch v.(type) {
		case *big.Int, *net.IP, *time.Time, *netip.Addr, *netip.Prefix:
			return plain(r.Elem().Interface())
		}
	} else if v == nil || r.Kind() == reflect.Pointer {
		return nil
	}
	switch v := v.(type) {
	case string, bool, Number:
		return v
	case Shown:
		return plain(v.Value)
	case big.Int:
		return Number(v.String())
	case time.Time:
		if v.IsZero() {
			return nil
		}
		return v.UTC()
	case netip.Addr:
		return textIf(v.IsValid(), v.Unmap())
	case netip.Prefix:
		return textIf(v.IsValid(), v)
	case net.IP:
		return textIf(len(v) > 0, v)
	case fmt.Stringer:
		return v.String()
	}
	return plainKind(reflect.ValueOf(v))
}

func textIf(known bool, v fmt.Stringer) string {
	if !known {
		return ""
	}
	return v.String()
}

func plainKind(r reflect.Value) any {
	switch kind := r.Kind(); {
	case r.CanInt():
		return Number(strconv.FormatInt(r.Int(), 10))
	case r.CanUint():
		return Number(strconv.FormatUint(r.Uint(), 10))
	case r.CanFloat():
		f := r.Float()
		if math.IsNaN(f) || math.IsInf(f, 0) { // JSON has no such numbers
			return strings.ToLower(strings.TrimPrefix(fmt.Sprint(f), "+"))
		}
		notation := byte('f')
		if size := math.Abs(f); size >= 1e21 || size != 0 && size < 1e-6 {
			notation = 'e'
		}
		return Number(strconv.FormatFloat(f, notation, -1, r.Type().Bits()))
	case kind == reflect.Pointer:
		return plain(r.Elem().Interface())
	case kind == reflect.Slice || kind == reflect.Array:
		list := make([]any, r.Len())
		for i := range list {
			list[i] = plain(r.Index(i).Interface())
		}
		return list
	case kind == reflect.Map:
		object := make(map[string]any, r.Len())
		for key, value := range r.Seq2() {
			object[text(plain(key.Interface()))] = plain(value.Interface())
		}
		return object
	}
	return fmt.Sprint(r.Interface())
}

// text formats a plain value. A list or an object becomes JSON.
func text(v any) string {
	switch v := v.(type) {
	case nil:
		return ""
	case string:
		return v
	case time.Time:
		return v.Format(time.RFC3339Nano)
	}
	return string(appendJSON(nil, v))
}

func appendJSON(b []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return append(b, "null"...)
	case bool:
		return strconv.AppendBool(b, v)
	case Number:
		return append(b, v...)
	case []any:
		b = append(b, '[')
		for i, item := range v {
			if i > 0 {
				b = append(b, ',')
			}
			b = appendJSON(b, item)
		}
		return append(b, ']')
	case map[string]any:
		keys := slices.Sorted(maps.Keys(v))
		values := make([]any, len(keys))
		for i, key := range keys {
			values[i] = v[key]
		}
		return appendObject(b, keys, values)
	}
	// JSON's own escapes leave out DEL, the C1 controls and the bidi marks.
	for _, r := range string(json.AppendEscape(nil, text(v), 0)) {
		if isControl(r) {
			b = fmt.Appendf(b, `\u%04x`, r)
		} else {
			b = utf8.AppendRune(b, r)
		}
	}
	return b
}

func appendObject(b []byte, keys []string, values []any) []byte {
	b = append(b, '{')
	for i, v := range values {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendJSON(append(appendJSON(b, keys[i]), ':'), plain(v))
	}
	return append(b, '}')
}

// isControl reports whether a terminal would act on r in place of showing it.
func isControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Escape makes text safe to show on a terminal, by writing out control
// characters and bytes that are not UTF-8.
func Escape(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, isControl) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if isControl(r) || r == utf8.RuneError && size == 1 {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteRune(r)
		}
		s = s[size:]
	}
	return b.String()
}
