package filter

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	end      tokenKind = iota
	word               // a name, a keyword or a bare value
	quoted             // text is without its quotes and escapes
	unclosed           // quoted, but the filter ends first
	symbol
)

// token is one piece of a filter, at text[start:end].
type token struct {
	kind       tokenKind
	text       string
	start, end int
}

const symbols = "(),=!<>"

// closers pairs quotes. Curly ones are what a chat or a document makes of straight ones.
var closers = map[rune]rune{'"': '"', '\'': '\'', '“': '”', '‘': '’'}

// is reports whether t is the keyword or symbol, in any letter case.
func (t token) is(s string) bool {
	return (t.kind == word || t.kind == symbol) && strings.EqualFold(t.text, s)
}

func endsWord(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune(symbols, r) || closers[r] != 0
}

// scan returns the first token at or after text[from].
func scan(text string, from int) token {
	rest := strings.TrimLeftFunc(text[from:], unicode.IsSpace)
	start := len(text) - len(rest)
	first, size := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		return token{end, "", start, start}
	case closers[first] != 0:
		return scanQuoted(text, start, start+size, closers[first])
	case strings.ContainsRune(symbols, first):
		for _, pair := range []string{"!=", "<=", ">=", "==", "<>"} {
			if strings.HasPrefix(rest, pair) {
				size = len(pair)
			}
		}
		return token{symbol, rest[:size], start, start + size}
	}
	if n := strings.IndexFunc(rest, endsWord); n >= 0 {
		rest = rest[:n]
	}
	return token{word, rest, start, start + len(rest)}
}

// scanQuoted reads from text[i] up to the closing quote. A backslash escapes a
// quote or a backslash, and \n and \r are line breaks. Any other stands for itself.
func scanQuoted(text string, start, i int, closer rune) token {
	var value []byte
	for ; i < len(text); i++ {
		if strings.HasPrefix(text[i:], string(closer)) {
			return token{quoted, string(value), start, i + utf8.RuneLen(closer)}
		}
		b := text[i]
		if b == '\\' && i+1 < len(text) {
			if n := strings.IndexByte(`\"'nr`, text[i+1]); n >= 0 {
				b = "\\\"'\n\r"[n]
				i++
			}
		}
		value = append(value, b)
	}
	return token{unclosed, string(value), start, len(text)}
}

var quoteEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`)

// Quote writes a value as a filter must hold it.
func Quote(value string) string {
	if value != "" && !strings.ContainsFunc(value, endsWord) && !isKeyword(value) && !looksLikeColumn(value) {
		return value
	}
	return `"` + quoteEscapes.Replace(value) + `"`
}

// isKeyword reports whether a word would be taken for the end of a comparison
// that lacks its value.
func isKeyword(s string) bool { return strings.EqualFold(s, "and") || strings.EqualFold(s, "or") }

// printable keeps a character from controlling a terminal or moving the carets below it.
func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}
