@load ./main
@load ./link
@load ./queue
@load ./batches
@load ./rows
@load ./findings
@load ./health
@load ./capture
