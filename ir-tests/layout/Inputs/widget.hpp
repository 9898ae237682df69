struct Widget {
  virtual ~Widget();
  char name[NAME_LENGTH];
};
