module github.com/flyball/flyball/bench

go 1.26.0

require github.com/flyball/flyball v0.0.0

replace github.com/flyball/flyball => ../
