# The checksum makes compiler caches notice that the included file has changed.
file(SHA1 "${FILE}" checksum)
file(WRITE "${OUTPUT}" "__asm__(\"# ${checksum}\\n.pushsection .rodata\\n.balign 16\\n"
  ".globl ${SYMBOL}, ${SYMBOL}_end\\n.hidden ${SYMBOL}, ${SYMBOL}_end\\n"
  "${SYMBOL}: .incbin \\\"${FILE}\\\"\\n${SYMBOL}_end: .byte 0\\n.popsection\");\n")
