// Package packstream reads and writes Bolt's messages, whose encoding is PackStream.
//
// A message is a structure: a tag, and up to 15 fields. The fields are Cypher's values.
package packstream

// The markers that start a value. A tiny one has its size in the low four bits.
const (
	tinyString = 0x80
	tinyList   = 0x90
	tinyMap    = 0xA0
	tinyStruct = 0xB0
	tinySizes  = 0x10

	nullMarker  = 0xC0
	floatMarker = 0xC1
	falseMarker = 0xC2
	trueMarker  = 0xC3

	// Each of these is followed by a number of one byte. The next markers after it are for two bytes, four, and for an integer eight.
	intMarker    = 0xC8
	bytesMarker  = 0xCC
	stringMarker = 0xD0
	listMarker   = 0xD4
	mapMarker    = 0xD8

	// An integer from leastTinyInt to 127 is its own marker.
	leastTinyInt = -16
)

// The tags of the graph's structures.
const (
	nodeTag                = 'N'
	relationshipTag        = 'R'
	unboundRelationshipTag = 'r'
	pathTag                = 'P'
)

// structureNames are for the refusal of a parameter.
var structureNames = map[byte]string{
	nodeTag: "Node", relationshipTag: "Relationship", unboundRelationshipTag: "Relationship", pathTag: "Path",
	'D': "Date", 'T': "Time", 't': "LocalTime", 'I': "DateTime", 'i': "DateTime", 'F': "DateTime", 'f': "DateTime",
	'd': "LocalDateTime", 'E': "Duration", 'X': "Point", 'Y': "Point", 'V': "Vector",
}
