# Writes each file's name and text, each followed by a form feed, as boot.py reads them.
string(ASCII 12 separator)
file(WRITE "${OUTPUT}" "")
foreach(name ${FILES})
  file(READ "${FOLDER}/${name}" text)
  file(APPEND "${OUTPUT}" "${name}${separator}${text}${separator}")
endforeach()
