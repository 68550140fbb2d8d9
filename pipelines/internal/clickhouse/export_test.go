package clickhouse

var DefinitionsStamp = (*Store).definitionsStamp
