# Writes the bytes of the file INPUT to OUTPUT, as a list of C's characters.
file(READ ${INPUT} bytes HEX)
string(REGEX REPLACE ".." "'\\\\x\\0',\n" bytes ${bytes})
file(WRITE ${OUTPUT} "${bytes}")
