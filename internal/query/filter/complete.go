package filter

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weirflow/weir/schemas"
)

// Suggestion is something that could be typed next.
type Suggestion struct {
	Text   string `json:"text"`
	Detail string `json:"detail"`
}

// Completion is what could stand at the cursor.
type Completion struct {
	Start, End  int    // the characters that a suggestion replaces
	Typed       string // the part of them before the cursor, without a quote
	Suggestions []Suggestion
	// Lookup is the column whose stored values belong here, if the language
	// does not know them all.
	Lookup *schemas.Column
	// Among selects the flows whose values are of use: those that the rest of the filter lets through.
	Among Filter
}

// Complete says what could stand at the cursor, which counts characters from 0.
// It offers nothing after a mistake.
func Complete(text string, cursor int, columns schemas.Columns) Completion {
	if len(text) > MaxLength {
		return Completion{}
	}
	at := 0
	for ; cursor > 0 && at < len(text); cursor-- {
		_, size := utf8.DecodeRuneInString(text[at:])
		at += size
	}
	current := tokenAt(text, at)
	c := Completion{
		Start: utf8.RuneCountInString(text[:current.start]),
		End:   utf8.RuneCountInString(text[:current.end]),
		Typed: scan(text[:at], current.start).text,
	}
	p := newParser(text[:current.start], columns)
	_, _ = p.parse() // it fails where more must follow, and notes what
	if p.expected.column {
		c.offerColumns(columns)
	}
	if p.expected.value != nil {
		c.offerValues(p.expected.value)
		if p.expected.sign != "" {
			c.offerOthers(p.expected.value, p.expected.sign, columns)
		}
		c.Among = beside(text[:current.start]+" "+text[current.end:], p.expected.start, columns)
	}
	for _, word := range p.expected.words {
		if word != "not" {
			c.offer(word, "")
		}
	}
	if slices.Contains(p.expected.words, "not") { // the parser tries it first, but it is seldom wanted
		c.offer("not", "")
	}
	return c
}

// beside returns the conditions that "and" joins to the comparison at text[start],
// at any depth. What follows a mistake is left out.
func beside(text string, start int, columns schemas.Columns) Filter {
	p := newParser(text, columns)
	p.typing = start
	_, _ = p.parse() // it may be unfinished
	if len(p.beside) == 0 {
		return Filter{}
	}
	return Filter{junction{"AND", p.beside}}
}

// tokenAt returns the word or text that is being typed at text[at], or an empty token there.
func tokenAt(text string, at int) token {
	for t := scan(text, 0); t.kind != end && t.start < at; t = scan(text, t.end) {
		if t.kind != symbol && (at < t.end || at == t.end && t.kind != quoted) {
			return t
		}
	}
	return token{start: at, end: at}
}

func (c *Completion) offer(text, detail string) {
	if strings.HasPrefix(text, strings.ToLower(c.Typed)) {
		c.Suggestions = append(c.Suggestions, Suggestion{text, detail})
	}
}

// offerColumns lists the names that start with what was typed, then those that hold it.
// What is derived from a column is listed once that is typed in full.
func (c *Completion) offerColumns(columns schemas.Columns) {
	var holding []Suggestion
	for _, column := range columns {
		c.offer(column.Name, column.Doc)
		if strings.HasPrefix(strings.ToLower(c.Typed), column.Name) {
			for _, derived := range Derived(&column) {
				c.offer(derived.Name, derived.Doc)
			}
		}
		if strings.Index(column.Name, strings.ToLower(c.Typed)) > 0 {
			holding = append(holding, Suggestion{column.Name, column.Doc})
		}
	}
	c.Suggestions = append(c.Suggestions, holding...)
}

func (c *Completion) offerValues(column *schemas.Column) {
	if column.Name == flagsColumn {
		c.offerFlags()
		return
	}
	known := slices.Concat(choices(column), slices.Sorted(maps.Keys(numberNames[column.Name])))
	for _, text := range known {
		c.offer(Quote(text), "")
	}
	if len(known) == 0 && column.Kind != schemas.KindTime {
		c.Lookup = column
	}
}
